"""``find_root``, and the search that it shares with ``find_orbit``."""
