"""Roots and branches of many coarse variables, from products with a Jacobian that is never formed."""
