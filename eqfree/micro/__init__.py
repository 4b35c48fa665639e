"""The base classes of micro-models, their compiler and their registry."""
