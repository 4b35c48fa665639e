"""Roots and branches of many coarse variables, by products with a Jacobian, never formed."""
