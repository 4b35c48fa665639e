"""The systematic errors that widen a field's drift: of its basis, of healing and of time steps."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.field.fit import BLOCKS

# Of a known gap, the share that as a standard error keeps it within the interval.
STEP_SHARE, STEP_SITES = 0.6, 512
# The gap that the model's step makes may take this share of the wanted half-width.
STEP_ROOM = 0.3
# The misfit beyond the band's own terms, over that within them.
FURTHER_MISFIT = 0.2
# In standard errors. Weak instruments often make a wild misfit look likely, but seldom plain.
LIKELY_MISFIT, PLAIN_MISFIT = 1.5, 3.0


def stands_out(misfit: Expansion, sites: FloatArray, errors: float) -> BoolArray:
    """Say in which outputs a misfit exceeds so many standard ``errors``, in root mean square."""
    change, error = attrs.evolve(misfit, deviations=misfit.deviations[:BLOCKS]).with_error(sites)
    return np.mean(change**2, axis=0) > errors**2 * np.mean(error**2, axis=0)


def step_errors(
    drift: Expansion, sites: FloatArray, clock: Clock, is_euler: bool
) -> tuple[FloatArray, FloatArray]:
    """Return, at (n, d) sites, what the model's step and the recording step do to the drift.

    A model that steps by dt has the mean step over dt for its drift, or that of the flow through
    its steps: the two differ by the first, unless it is known to be Euler's scheme. The second
    is the trapezoid rule's error.
    """
    jacobian = drift.jacobian(sites)
    turning = jacobian @ drift(sites)[..., None]
    bending = (jacobian @ turning)[..., 0]
    doubt = 0.0 if is_euler else clock.dt / 2
    return turning[..., 0] * doubt, bending * (clock.step**2 - clock.dt**2) / 12


def with_biases(
    drift: Expansion,
    misfit: Expansion,
    sites: FloatArray,
    leftover: FloatArray,
    steps: tuple[FloatArray, FloatArray],
    aim: FloatArray,
) -> Expansion:
    """Add the misfit, a (d,) ``leftover`` that is the same everywhere, and the ``step_errors``."""
    stepped, recorded = steps
    # Either drift is the model's, so their gap widens the band only as far as the aim has room.
    size = np.abs(stepped).max(axis=0) + np.finfo(float).tiny
    stepped = stepped * np.where(aim > 0, np.minimum(STEP_ROOM * aim, size) / size, 1.0)
    terms = np.linalg.pinv(misfit.basis(sites), rcond=1e-6)
    # The misfit has zeros, where the terms after it are all of the error.
    likely = misfit(sites) * stands_out(misfit, sites, LIKELY_MISFIT)
    further = FURTHER_MISFIT * np.sqrt(np.mean(likely**2, axis=0))
    # Each output's constant errs on its own, or a difference of drifts would seem exact.
    constants = np.eye(len(misfit.basis), 1) * np.diag(np.hypot(leftover, further))[:, None]
    biases = np.array([*constants, STEP_SHARE * terms @ stepped, terms @ recorded])
    return drift.with_misfit(misfit).widened(misfit.basis, biases)
