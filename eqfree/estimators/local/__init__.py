"""``fit_local``."""
