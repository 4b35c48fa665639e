"""Running bursts: seeds, workers and cost."""
