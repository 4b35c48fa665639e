"""Instrumental regression with jackknife errors: the core of every drift fit.

A path's increment is its drift, integrated along the path, plus noise. That noise is correlated
with the path, so ordinary least squares is biased. Functions of a state that the noise cannot
have touched (the lifted start, or a much earlier sample) serve as instruments:

    sum over rows of instrument (response - regressors . coefficients) = 0.
"""

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.core.errors import InputError

# With 256 blocks a standard error is good to 4%, and the jackknife's cost is bounded.
MOST_BLOCKS = 256


class Undetermined(InputError):
    """The data do not fix every coefficient."""


def equilibrated(cross: FloatArray, response: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Bring the equations to one size, so that pivoting is not misled by their weights."""
    sizes = np.abs(cross).reshape(-1, *cross.shape[-2:]).max(axis=(0, 2))[:, None]
    sizes[sizes == 0] = 1.0
    return cross / sizes, response / sizes


def solve_blocks(cross: FloatArray, response: FloatArray) -> Coefficients:
    """Solve the regression from its sums over independent blocks, leaving each out in turn.

    Parameters
    ----------
    cross : (blocks, p, p) array
        Sums of instrument times regressor.
    response : (blocks, p, d) array
        Sums of instrument times response.
    """
    blocks = len(cross)
    cross, response = equilibrated(cross, response)
    total = cross.sum(axis=0)
    try:
        values = np.linalg.solve(total, response.sum(axis=0))
        # Solving for the change, from each block's residual, keeps small errors free of rounding.
        changes = np.linalg.solve(total - cross, cross @ values - response)
    except np.linalg.LinAlgError:
        raise Undetermined(
            f"The data do not determine {len(total)} basis functions. Lower the degree, "
            "or supply more bursts from more starts."
        ) from None
    deviations = (changes - changes.mean(axis=0)) * np.sqrt((blocks - 1) / blocks)
    return Coefficients(values, deviations, blocks - 1)


def solve_rows(
    instruments: FloatArray, regressors: FloatArray, responses: FloatArray, clusters: IntArray
) -> Coefficients:
    """Solve the regression from its rows, with errors taken across clusters.

    Parameters
    ----------
    instruments, regressors : (n, p) arrays
    responses : (n, d) array
    clusters : (n,) array
        Labels from 0 up, with none unused. Rows with one label may be correlated.
    """
    blocks = (clusters % MOST_BLOCKS).astype(np.uint8)
    order = np.argsort(blocks, kind="stable")
    ends = np.cumsum(np.bincount(blocks))
    left = instruments[order]
    right = np.hstack([regressors, responses])[order]
    sums = np.array([left[a:b].T @ right[a:b] for a, b in zip([0, *ends], ends, strict=False)])
    size = regressors.shape[1]
    return solve_blocks(sums[:, :, :size], sums[:, :, size:])
