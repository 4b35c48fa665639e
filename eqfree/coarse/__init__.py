"""The fitted coarse model, and what follows from it."""
