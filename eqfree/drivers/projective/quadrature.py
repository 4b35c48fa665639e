"""Integrating the polynomial through unevenly spaced values."""

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray


def integration_weights(nodes: FloatArray, start: ArrayLike, end: ArrayLike) -> FloatArray:
    """Return the (..., k) weights of values at (..., k) nodes in the integral from start to end."""
    origin = np.asarray(start)[..., None]
    scale = np.abs(nodes - origin).max(axis=-1, keepdims=True)
    scale = np.where(scale > 0, scale, 1.0)
    powers = np.arange(nodes.shape[-1])
    moments = ((np.asarray(end)[..., None] - origin) / scale) ** (powers + 1) / (powers + 1)
    vandermonde = ((nodes - origin) / scale)[..., None, :] ** powers[:, None]
    return scale * np.linalg.solve(vandermonde, moments[..., None])[..., 0]
