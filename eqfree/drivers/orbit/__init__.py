"""``find_orbit``."""
