"""Running a request through a model's ``simulate`` or ``simulate_many``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.seeds import burst_generator
from eqfree.micro.request import BurstFault, Request, describe


def as_output(output: Any, shape: tuple[int, ...], source: str, axes: str) -> FloatArray:
    """Return what a user's method gave as floats. One variable's axis may be left out."""
    array = np.asarray(output)
    if array.dtype.kind == "c" or output is None:
        raise BurstFault(f"{source} returned {'None' if output is None else 'complex numbers'}.")
    if array.shape != shape and (*array.shape, 1) != shape:
        raise BurstFault(f"{source} returned shape {array.shape}, not {axes} = {shape}.")
    return array.astype(np.float64, copy=False).reshape(shape)


def run_singly(simulate: Callable[..., Any], request: Request) -> FloatArray:
    """Run each burst on a generator of its own."""
    paths = np.empty(request.shape)
    shape = request.shape[1:]
    for row, number in enumerate(request.numbers.tolist()):
        rng = burst_generator(request.key, number)
        try:
            output = simulate(request.starts[row].copy(), request.times.copy(), rng)
            paths[row] = as_output(output, shape, "simulate", "(times, variables)")
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise request.failure(row, describe(error)) from error
    return paths


def call_labels(numbers: IntArray, size: int) -> IntArray:
    """Label bursts by the call of ``simulate_many`` that runs them.

    Burst ``number`` is row ``number % size`` of a call seeded by ``number // size``. Bursts that
    share a number, and so their noise, go to different calls with one seed.
    """
    order = np.argsort(numbers, kind="stable")
    repeat = np.empty_like(numbers)
    repeat[order] = np.arange(len(numbers)) - np.searchsorted(numbers[order], numbers[order])
    return numbers // size * (repeat.max() + 1) + repeat


def rows_by_label(labels: IntArray) -> tuple[IntArray, IntArray]:
    """Return ``order`` and ``edges``; label k has the rows ``order[edges[k]:edges[k+1]]``."""
    order = np.argsort(labels, kind="stable")
    return order, np.append(np.flatnonzero(np.diff(labels[order], prepend=-1)), len(labels))


def run_in_blocks(simulate_many: Callable[..., Any], size: int, request: Request) -> FloatArray:
    """Run calls of exactly ``size`` bursts, so that a burst's noise is the same in any request."""
    paths = np.empty(request.shape)
    shape = (size, *request.shape[1:])
    order, edges = rows_by_label(call_labels(request.numbers, size))
    for rows in np.split(order, edges[1:-1]):
        blocks, places = np.divmod(request.numbers[rows], size)
        starts = np.tile(request.starts[rows[0]], (size, 1))
        starts[places] = request.starts[rows]
        rng = burst_generator(request.key, int(blocks[0]))
        output = simulate_many(starts, request.times.copy(), rng)
        paths[rows] = as_output(output, shape, "simulate_many", "(bursts, times, variables)")[
            places
        ]
    return paths
