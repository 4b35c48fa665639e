"""Checking the start and the tolerance that a driver is given."""

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_point, as_tolerance
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler, as_sampler


def checked_start(
    source: Sampler | MicroModel, x: ArrayLike, name: str
) -> tuple[Sampler, FloatArray]:
    """Return a sampler, and a start that its model can lift and that a driver can work from."""
    sampler, start = as_sampler(source), as_point(x, name)
    if not sampler.can_lift(start[None])[0]:
        raise InputError(
            f"{name} = {np.array2string(start, threshold=8)} lies outside the model's domain: "
            "its variables' bounds, or what feasible() accepts."
        )
    if check := getattr(sampler.model, "check_coarse", None):
        check(start)
    return sampler, start


def checked_tolerance(sampler: Sampler, tol: ArrayLike | None, dimension: int) -> FloatArray | None:
    if tol is None and sampler.budget is None:
        raise InputError("Give tol, the wanted half-width of the interval, or a budget to spend.")
    return None if tol is None else as_tolerance(tol, dimension)
