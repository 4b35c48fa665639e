"""Choosing where to simulate next."""
