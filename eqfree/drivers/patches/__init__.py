"""The patch scheme: a fine lattice, simulated on small patches that interpolation couples."""
