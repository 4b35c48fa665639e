"""Fitting a drift to bursts."""
