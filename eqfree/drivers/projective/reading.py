"""What bursts tell of the coarse drift at one place and time."""

from typing import Protocol

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.uncertainty import Uncertain


@attrs.frozen(kw_only=True, eq=False)
class Reading:
    """The drift at ``time`` near ``x``, to first order.

    Attributes
    ----------
    velocity : (d,) Uncertain
        Its ``bias`` bounds what healing leaves.
    reach : (d,) array
        How far from ``x`` the first order serves.
    checks
        Of a noisy model: the velocity by a richer basis, and after longer healing.
    unseen
        Where noise is cancelled: the standard error to allow for rare events.
    misfit
        Of a noisy model: the fit's typical error, which the richer basis may share.
    window
        The time over which a forcing has been averaged.
    micro_time
        The summed length of the bursts that the velocity averages.
    """

    time: float
    x: FloatArray
    velocity: Uncertain
    jacobian: FloatArray
    reach: FloatArray
    burst: float
    healing: float
    checks: tuple[Uncertain, ...] = ()
    unseen: FloatArray | float = 0.0
    misfit: FloatArray | float = 0.0
    window: float = 0.0
    micro_time: float = 0.0

    def at(self, x: FloatArray) -> FloatArray:
        return self.velocity.value + self.jacobian @ (x - self.x)


@attrs.frozen(kw_only=True, eq=False)
class Effort:
    """How hard one sweep over the times tries.

    Attributes
    ----------
    tol : (d,) array
    step_error, drift_error
        What one step may add to the error, and healing per unit time, in units of ``tol``.
    density
        The micro time to average over, per unit of coarse time.
    limits
        Times, and the longest step at each. Noise hides a single step's error, so the steps of a
        noisy model are cut by what the whole of an earlier sweep has shown.
    """

    tol: FloatArray
    step_error: float
    drift_error: float
    density: float = 0.0
    limits: tuple[FloatArray, FloatArray] | None = None

    @property
    def allowance(self) -> FloatArray:
        return self.drift_error * self.tol


class Probe(Protocol):
    """Takes readings, and keeps its bursts long enough to heal."""

    @property
    def shortest_step(self) -> float: ...

    def read(self, x: FloatArray, t: float, step: float, effort: Effort) -> Reading:
        """Read the drift near ``x`` at about ``t``, for steps of about ``step``.

        Nothing is lifted before the first time, so the first readings may come late.
        """

    def cut_bias(self, basis: bool, healing: bool, window: bool) -> None:
        """Act on the biases that only a whole path has shown."""


def lift_time(wanted: float, first: float, dt: float) -> float:
    """Return the nearest time on the model's grid that is not before ``first``."""
    delay = max(wanted - first, 0.0)
    return first + (float(np.rint(delay / dt)) * dt if dt else delay)
