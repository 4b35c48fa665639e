"""Interpolating between patches."""

import numpy as np

from eqfree.core.arrays import FloatArray


def polynomial_matrix(
    nodes: FloatArray, targets: FloatArray, order: int, length: float | None
) -> FloatArray:
    """Return the (targets, nodes) weights of the polynomial about the node nearest each target.

    ``length`` is the period, if there is one. Without it the stencils at the ends are one-sided,
    and take one more node, which keeps the order of a second derivative.
    """
    count, half = nodes.size, order // 2
    matrix = np.zeros((targets.size, count))
    for row, target in enumerate(targets):
        nearest = int(np.abs(nodes - target).argmin())
        stencil = nearest + np.arange(-half, half + 1)
        if length is None and not half <= nearest < count - half:
            size = min(order + 2, count)
            stencil = np.arange(size) + (0 if nearest < half else count - size)
        turns, indices = np.divmod(stencil, count)
        places = nodes[indices] + turns * (length or 0.0)
        np.add.at(matrix[row], indices, _lagrange(places, target))
    return matrix


def neighbour_matrix(nodes: FloatArray, length: float | None) -> FloatArray:
    """Return the weights, at each node, of the cubic through the four other nodes nearest to it."""
    matrix = np.zeros((nodes.size, nodes.size))
    for row, node in enumerate(nodes):
        offsets = (nodes - node + length / 2) % length - length / 2 if length else nodes - node
        nearest = np.abs(offsets).argsort()[1:5]
        matrix[row, nearest] = _lagrange(offsets[nearest], 0.0)
    return matrix


def spectral_matrix(nodes: FloatArray, targets: FloatArray, length: float | None) -> FloatArray:
    """Return the weights of the one trigonometric polynomial, or polynomial, through all nodes."""
    if length is None:
        return np.array([_lagrange(nodes, target) for target in targets])
    waves = 2 * np.pi / length * np.arange(nodes.size // 2 + 1)

    def basis(x: FloatArray) -> FloatArray:
        # With an even count, the shortest sine vanishes on the nodes and is left out.
        phases = np.outer(waves, x - nodes[0])
        return np.vstack([np.cos(phases), np.sin(phases[1:])])[: nodes.size]

    return np.linalg.solve(basis(nodes), basis(targets)).T.astype(float)


def _lagrange(nodes: FloatArray, target: float) -> FloatArray:
    others = ~np.eye(nodes.size, dtype=bool)
    factors = np.ones(others.shape)
    np.divide(target - nodes, nodes[:, None] - nodes, out=factors, where=others)
    return factors.prod(axis=1)
