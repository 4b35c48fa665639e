"""Following a root of the coarse drift as a parameter changes."""
