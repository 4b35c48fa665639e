"""The exact p-variation of a recorded path.

A real path is reduced to its turning points (``turns``), and a dynamic programme finds the best
partition of those (``programme``). Vector-valued paths have a search of their own (``euclidean``).
"""
