"""How far a solve can be trusted, from a second measurement of the direction that it gives."""

import contextlib

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import SimulationError
from eqfree.drivers.large_systems.calibration import probe
from eqfree.drivers.large_systems.equations import Correction, Equations
from eqfree.drivers.large_systems.linearisation import Linearisation

SIDES = (1, -1, 1, -1)


def solution_errors(equations: Equations, solution: Correction, moves: FloatArray) -> FloatArray:
    """Return how a solution changes under the Jacobians at the point plus (k, size) ``moves``."""
    linear, stepper = equations.linear, equations.linear.stepper
    if not stepper.noisy:  # only another step shows the error of a difference
        stepper = attrs.evolve(stepper, step=3 * stepper.step)
    known = linear(solution.step)
    changes = (
        Linearisation(stepper, point)(solution.step) - known
        for point in stepper.inside(linear.point, linear.point + moves)
    )
    return np.array([equations.shift(equations.gap(change)) for change in changes])


def linear_share(equations: Equations, point: FloatArray, step: FloatArray) -> float:
    """Return the share of a step over which the Jacobian explains half of the residual's change.

    Common noise shows this in a few bursts. A step no longer than a difference is always taken.
    """
    stepper, share = equations.linear.stepper, 1.0
    stream, expected = stepper.sampler.fresh_stream(), equations.linear(step)
    size, base = np.linalg.norm(equations.shift(equations.gap(expected))), None
    while share * np.abs(step).max() > stepper.step:
        base = stepper.mean_path(stepper.centres(point), stream) if base is None else base
        end = stepper.inside(point, (point + share * step)[None])[0]
        with contextlib.suppress(SimulationError), np.errstate(over="ignore", invalid="ignore"):
            bend = stepper.mean_path(stepper.centres(end), stream) - base - share * expected
            if np.linalg.norm(equations.shift(equations.gap(bend))) < share * size / 2:
                break
        share /= 2
    return share


def disagreement(one: Equations, other: Equations) -> float:
    """Return the relative gap between two Jacobians' solutions, which slow modes dominate."""
    first, second = (each.shift(probe(each.linear.point.size)) for each in (one, other))
    return float(np.linalg.norm(first - second) / np.linalg.norm(second))


def solving_error(equations: Equations, reach: float) -> float:
    """Return the relative error of a solve, along the direction that it magnifies most.

    The root may lie ``reach`` to either side along it. The eigenvalues of a far from normal
    Jacobian, as in a cascade, are all but undetermined, and yet its inverse is not.
    """
    weakest = equations.removal(probe(equations.linear.point.size))
    if not weakest.solved or not np.isfinite(reach):
        return np.inf
    size = np.linalg.norm(weakest.root)
    errors = solution_errors(equations, weakest, np.outer(SIDES, weakest.step) * reach / size)
    return float(np.linalg.norm(errors) / np.sqrt(len(SIDES)) / size)
