"""Fitting a local drift to bursts whose starts the user chose."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import monomial_powers
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.drift.groups import dense_labels
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import cut_into_pieces
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.protocol import Estimator

# With fewer groups than this, errors are taken across pieces of bursts.
FEWEST_GROUPS = 8
PIECES = 4
HIGHEST_DEGREE = 6
MOST_TERMS = 200


@attrs.frozen(eq=False)
class LocalSurface:
    """The drift and Jacobian at the mean start, the fit behind them, and the rows that it used."""

    drift: Uncertain
    jacobian: Uncertain
    surface: Surface
    data: Bursts


@attrs.frozen(eq=False)
class LocalDesign:
    """A user's bursts, and the polynomials that they can support."""

    bursts: Bursts
    estimator: Estimator
    centre: FloatArray
    scale: FloatArray
    groups: int

    @classmethod
    def of(cls, bursts: Bursts, estimator: Estimator) -> "LocalDesign":
        centre = bursts.starts[0] + (bursts.starts - bursts.starts[0]).mean(axis=0)
        scale = np.sqrt(np.square(bursts.paths[:, -1] - centre).mean(axis=0))
        scale = np.maximum(scale, np.ptp(bursts.starts, axis=0) / 2)
        groups = int(dense_labels(bursts.groups).max()) + 1
        return cls(bursts, estimator, centre, np.where(scale > 0, scale, 1.0), groups)

    def basis(self, degree: int) -> Monomials:
        dimension = self.centre.size
        options = (monomial_powers(dimension, degree, mixed) for mixed in range(degree, 0, -1))
        powers: IntArray = monomial_powers(dimension, degree, 1)
        if dimension <= 12:
            room = min(MOST_TERMS, max(len(self.bursts) // 4, len(powers)))
            powers = next((option for option in options if len(option) <= room), powers)
        return Monomials(self.centre, self.scale, powers)

    def starts_span(self, degree: int) -> bool:
        """Say whether the starts alone determine a polynomial of this degree."""
        return _spans(self.bursts, self.basis(degree))

    def data_for(self, degree: int, healing: int, memory: bool) -> Bursts | None:
        """Return the healed bursts or, if their starts are too alike, pieces of them."""
        bursts = self.bursts
        if self.groups >= FEWEST_GROUPS and self.starts_span(degree):
            return bursts.window(healing)
        steps = bursts.times.size - 1 - healing
        if self.groups >= FEWEST_GROUPS:
            # The count that wastes the fewest rows.
            count = min(range(PIECES - 1, 2 * PIECES), key=lambda count: steps % count)
        else:
            count = min(-(-5 * FEWEST_GROUPS // self.groups), steps // max(2 * healing, 1))
        if not memory and min(count, steps) >= 2:
            few = self.groups < FEWEST_GROUPS
            pieces = cut_into_pieces(bursts, healing, max(steps // count, 1), few)
            if _spans(pieces, self.basis(degree)):
                return pieces
        return bursts.window(healing) if self.starts_span(degree) and self.groups > 1 else None

    def fit(self, degree: int, healing: int, memory: bool) -> LocalSurface | None:
        """Fit one degree, or return None if the data do not determine it."""
        data = self.data_for(degree, healing, memory)
        if data is None:
            return None
        try:
            surface = Surface.fit(self.estimator, data, self.basis(degree))
        except InputError:
            if degree == 0:
                raise
            return None
        return LocalSurface(
            surface.drift(self.centre), surface.jacobian(self.centre), surface, data
        )

    def best_fit(self, healing: int, memory: bool, degree: int | None) -> LocalSurface:
        """Take the first degree from two that the next does not correct, and add their gap.

        A degree that the user gave is kept, with the gap to the next in its intervals.
        """
        for tried in (2, 1, 0) if degree is None else (degree,):
            if chosen := self.fit(tried, healing, memory):
                break
        else:
            raise InputError(
                f"{len(self.bursts)} burst(s) of {self.bursts.times.size} times, from such starts "
                f"do not determine a drift of degree {tried}. Supply more bursts, from more starts."
            )
        for higher in range(max(tried + 1, 2), max(tried + 1, HIGHEST_DEGREE) + 1):
            richer = self.fit(higher, healing, memory)
            if richer is None:
                break
            gaps = chosen.drift.bias_against(richer.drift)
            slope_gaps = chosen.jacobian.bias_against(richer.jacobian)
            settled = all(
                (own.bias_against(other, 9.0) <= own.noise / 2).all()
                for own, other in [(chosen.drift, richer.drift), (chosen.jacobian, richer.jacobian)]
            )
            last = settled or degree is not None
            best = chosen if last else richer
            chosen = attrs.evolve(
                best,
                drift=attrs.evolve(best.drift, bias=gaps),
                jacobian=attrs.evolve(best.jacobian, bias=slope_gaps),
            )
            if last:
                break
        return chosen


def _spans(data: Bursts, basis: Monomials) -> bool:
    if len(basis.powers) == 1:
        return True
    spread = np.ptp(data.starts, axis=0)
    if len(data) < 3 * len(basis.powers) or (spread <= 1e-6 * basis.scale).any():
        return False
    terms = Monomials(data.starts.mean(axis=0), spread / 2, basis.powers)(data.starts)
    sizes = np.linalg.eigvalsh(terms.T @ terms)
    return bool(sizes[0] > 1e-10 * sizes[-1])
