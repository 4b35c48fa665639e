"""Drift and diffusion from a recorded series."""
