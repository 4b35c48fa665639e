"""Data in, estimates out. Nothing here sees a simulator."""
