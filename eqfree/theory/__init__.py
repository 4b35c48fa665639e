"""Closed forms and published estimators, for tests and reproductions."""
