"""Bursts around one centre: their design, tuning, fits and biases."""
