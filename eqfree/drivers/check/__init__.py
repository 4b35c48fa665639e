"""Testing a model against what the drivers assume of it."""
