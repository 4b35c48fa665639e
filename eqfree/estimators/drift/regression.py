"""Instrumental regression with jackknife errors: the core of every drift fit.

A path's increment is its drift, integrated along the path, plus noise. That noise is correlated
with the path, so ordinary least squares is biased. Functions of a state that the noise cannot
have touched (the lifted start, or a much earlier sample) serve as instruments:

    sum over rows of instrument (response - regressors . coefficients) = 0.
"""

import math

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.core.errors import InputError
from eqfree.kernels.fitting.jackknife import leave_out_blocks

# With 256 blocks a standard error is good to 4%, and the jackknife's cost is bounded.
MOST_BLOCKS = 256


class Undetermined(InputError):
    """The data do not fix every coefficient."""


def _undetermined(functions: int) -> Undetermined:
    return Undetermined(
        f"The data do not determine {functions} basis functions. Lower the degree, "
        "or supply more bursts from more starts."
    )


def equilibrated(cross: FloatArray, response: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Bring the equations to one size, so that pivoting is not misled by their weights."""
    sizes = np.abs(cross)
    sizes = (sizes.max(axis=0) if cross.ndim == 3 else sizes).max(axis=1, keepdims=True)
    sizes[sizes == 0] = 1.0
    return cross / sizes, response / sizes


def _jackknifed(values: FloatArray, changes: FloatArray) -> Coefficients:
    blocks = len(changes)
    changes -= changes.mean(axis=0)
    changes *= math.sqrt((blocks - 1) / blocks)
    return Coefficients(values, changes, blocks - 1)


def solve_blocks(cross: FloatArray, response: FloatArray) -> Coefficients:
    """Solve the regression from its sums over independent blocks, leaving each out in turn.

    Parameters
    ----------
    cross : (blocks, p, p) array
        Sums of instrument times regressor.
    response : (blocks, p, d) array
        Sums of instrument times response.
    """
    cross, response = equilibrated(cross, response)
    total = cross.sum(axis=0)
    try:
        values = np.linalg.solve(total, response.sum(axis=0))
        # Solving for the change, from each block's residual, keeps small errors free of rounding.
        changes = np.linalg.solve(total - cross, cross @ values - response)
    except np.linalg.LinAlgError:
        raise _undetermined(len(total)) from None
    return _jackknifed(values, changes)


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
    size, outputs = regressors.shape[1], responses.shape[1]
    blocks = (clusters % MOST_BLOCKS).astype(np.uint8)
    counts = np.bincount(blocks)
    right = np.concatenate([instruments.T @ responses, np.eye(size)], axis=1)
    try:
        solved = np.linalg.solve(*equilibrated(instruments.T @ regressors, right))
    except np.linalg.LinAlgError:
        raise _undetermined(size) from None
    values, inverse = solved[:, :outputs].astype(np.float64), solved[:, outputs:]
    data = np.empty((len(blocks), size + outputs))
    data[:, :size], data[:, size:] = regressors, responses - regressors @ values
    order, edges = blocks.argsort(kind="stable"), np.append(0, counts.cumsum())
    table, changes = np.empty((size, size + outputs)), np.zeros((len(counts), outputs, size))
    if not leave_out_blocks(instruments @ inverse.T, data, order, edges, table, changes):
        raise _undetermined(size)
    return _jackknifed(values, np.ascontiguousarray(changes.swapaxes(1, 2)))
