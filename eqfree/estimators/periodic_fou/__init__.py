"""Fitting dX = (mu . phi(t) - alpha X) dt + sigma dB^H, for periodic phi."""
