"""Advancing the patches in time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import SimulationError
from eqfree.drivers.patches.system import PatchSystem

FEWEST_STEPS = 20


def largest(state: FloatArray, sizes: FloatArray) -> FloatArray:
    """Return each field's greatest magnitude, or its size if that is more."""
    return np.maximum(np.abs(state).reshape(len(sizes), -1).max(axis=1), sizes)


def advance(
    system: PatchSystem, start: FloatArray, times: FloatArray, sizes: FloatArray, errors: FloatArray
) -> Iterator[FloatArray]:
    """Yield the inner points at each later time. ``errors`` is what a step may add to each field.

    The lattice's own modes are far faster than the coarse field, so the steps are implicit. Radau
    IIA is stable for waves as well as for diffusion.
    """
    from scipy.integrate import Radau

    # The solver's time runs from 0 to 1, so that nothing depends on its origin or units.
    first, span = times[0], times[-1] - times[0]

    def rate(share: float, state: FloatArray) -> FloatArray:
        return span * system.rate(first + share * span, state)

    def jacobian(share: float, state: FloatArray) -> Any:
        return span * system.jacobian(first + share * span, state, sizes)

    solver = Radau(
        rate,
        0.0,
        start.ravel(),
        1.0,
        rtol=max((errors / largest(start, sizes)).min(), 1e-13),
        atol=np.repeat(errors, start[0].size),
        jac=jacobian,
        max_step=1 / FEWEST_STEPS,
    )
    for share in (times[1:] - first) / span:
        while solver.t < share:
            if solver.step():
                raise SimulationError(
                    f"The patches of {type(system.model).__name__} cannot be advanced past t = "
                    f"{first + solver.t * span:.6g}: the field blows up, or rate gives NaN."
                )
        yield system.padded(solver.dense_output()(share), first + share * span)[system.inner]
