"""``estimate_hurst``."""
