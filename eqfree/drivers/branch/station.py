"""What a walk and its corrector say to each other.

A point is (d + 1,): the coarse state, then the parameter, in the user's units.
"""

import enum
from typing import Any, Protocol, Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError, SimulationError
from eqfree.core.estimate import Estimate
from eqfree.estimators.drift.regression import Undetermined

# What a corrector raises where no coarse drift can be fitted.
LOST = (ConvergenceError, ScaleError, SimulationError, Undetermined)


@attrs.frozen(kw_only=True, eq=False)
class Station:
    """A measured point of the branch.

    Attributes
    ----------
    tangent : (d + 1,) array
        Of any length, pointing the way of the walk.
    across : (d + 1,) array
        The half-widths of the point's error across the branch.
    x, rates, frequencies
        As in a Branch.
    heading, determinant, pairs
        Signs, or 0 where noise could have made them: of the tangent's last entry, and of the two
        tests of ``brackets.spectral_tests``.
    wobble
        The standard error of the tangent's direction, as an angle.
    bend : (d + 1,) array
        The rate at which ``tangent`` changes along itself, if that is known.
    local
        Whatever the corrector wants to find again when it steps from here.
    """

    point: FloatArray
    tangent: FloatArray
    across: FloatArray
    x: Estimate
    rates: Estimate
    frequencies: Estimate
    heading: int
    determinant: int
    pairs: int
    wobble: float = 0.0
    bend: FloatArray | None = None
    local: Any = None

    @classmethod
    def rough(cls, point: FloatArray, tangent: FloatArray, local: Any) -> Self:
        """Build a place to step from, of which nothing is measured."""
        unknown = Estimate.unknown((point.size - 1,))
        return cls(
            point=point,
            tangent=tangent,
            across=np.zeros(point.size),
            x=unknown,
            rates=unknown,
            frequencies=unknown,
            heading=0,
            determinant=0,
            pairs=0,
            local=local,
        )

    def flattens(self, scale: FloatArray) -> bool:
        """Say whether the branch is known to turn towards the parameter's axis."""
        if self.bend is None:
            return False
        tangent, bend = self.tangent / scale, self.bend / scale
        across = bend - tangent * (tangent @ bend) / (tangent @ tangent)
        return bool(across[-1] * tangent[-1] > 0)

    def reversed(self) -> Self:
        return attrs.evolve(self, tangent=-self.tangent, heading=-self.heading)


@attrs.frozen(eq=False)
class Step:
    """A request for the root u near ``guess`` with ``normal @ (u - guess) = 0``.

    Its tangent t must have ``normal @ t > 0``.

    Attributes
    ----------
    scale : (d + 1,) array
        The size of the whole diagram along each axis.
    length
        The distance from the last station, in units of ``scale``.
    patience
        How many times the usual effort may be spent before giving up with ``Miss.VAGUE``.
    zoom
        How many times too small ``scale`` has been made in x, to get round a sharp fold.
    fresh
        Whether earlier measurements must not be used again.
    """

    guess: FloatArray
    normal: FloatArray
    scale: FloatArray
    length: float
    patience: float = 1.0
    zoom: float = 1.0
    fresh: bool = False

    @property
    def pinned(self) -> bool:
        """Whether the parameter is held fixed."""
        return not self.normal[:-1].any()


class Miss(enum.Enum):
    """Why a step failed."""

    ABSENT = "no root lies just ahead, even for a very short step"
    VAGUE = "the noise hides where it goes"
    CROWDED = "another branch comes too close to tell the two apart"
    OUTSIDE = "it leaves the model's domain"


@attrs.frozen
class Crossing:
    """A branch point just ahead. The walk goes on from ``start``, which stands on it."""

    start: Station


class Corrector(Protocol):
    def correct(self, origin: Station, step: Step) -> Station | Miss | Crossing:
        """Return to the branch from a step off ``origin``."""

    def crosses(self, before: Station, after: Station) -> bool:
        """Say whether a branch point joins two stations, or the walk has jumped a gap."""


def angle(one: FloatArray, other: FloatArray) -> float:
    cosine = one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-300)
    return float(np.arccos(np.clip(cosine, -1, 1)))
