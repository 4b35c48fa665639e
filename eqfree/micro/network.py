"""Reaction networks, simulated exactly."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError, SimulationError, shown
from eqfree.core.inputs import as_floats, as_point
from eqfree.core.variables import Variable, as_variables
from eqfree.micro.compiled import LONGEST_TUPLE, JittedModel
from eqfree.micro.compiler.reacting import MOST_EVENTS, Reactor, Stop, TimeWithheld, UnreadableTime
from eqfree.micro.request import Reduction, Request, Runner

# Counts are floats, in which every whole number up to here is exact.
LARGEST_COUNT = 2.0**52
# A lifted count is whole if it is this near, as after (k / N) * N.
COUNT_ROUNDING = 1e-6
# A driver's first bursts last 16 waiting times, and must end before the counts have relaxed.
WAITS_TO_RELAX = 30
RANK_ROUNDING = 1e-7


@attrs.frozen(kw_only=True)
class ReactionNetwork(JittedModel):
    """A continuous-time Markov chain on counts, simulated exactly at any recorded times.

    Give it ``stoichiometry``, a row for each reaction and a column for each species, and
    ``propensities``. Add ``lift`` and ``restrict`` if the coarse state is not the counts, and
    ``propensity_bounds`` if the propensities depend on time. ``jit=False`` runs it on the same
    noise in plain Python.
    """

    if TYPE_CHECKING:

        @property
        def stoichiometry(self) -> ArrayLike: ...

    def propensities(self, n: Any, t: float) -> Any:
        """Return the rate of each reaction, as a tuple, given the tuple of counts ``n``."""
        raise self.missing("propensities(n, t)")

    def propensity_bounds(self, n: Any) -> Any:
        """Return, for each reaction, a rate that its propensity at ``n`` exceeds at no time."""
        raise self.missing("propensity_bounds(n)")

    @staticmethod
    def round_at_random(count: float, rng: np.random.Generator) -> float:
        """Return one of the two nearest whole numbers, with mean ``count``, and never below 0."""
        return max(np.floor(count + rng.random()), 0.0)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> Any:
        """Return whole counts whose coarse state is near ``x``. By default, ``x`` rounded."""
        counts = np.empty(len(x))
        for species in range(len(x)):
            counts[species] = self.round_at_random(x[species], rng)
        return counts

    @property
    def variables(self) -> Sequence[Variable] | None:
        if self._overrides("restrict"):
            return None
        species = self._changes().shape[1]
        # A transposed stoichiometry would otherwise show as a wrong number of variables.
        with contextlib.suppress(SimulationError):
            self._clock_rates(np.ones(species))
        unnamed = as_variables(None, species)
        return tuple(attrs.evolve(variable, bounds=(0, None)) for variable in unnamed)

    def feasible(self, x: FloatArray) -> bool:
        return self._overrides("restrict") or bool(min(x) >= 0)

    def waiting_time(self, x: ArrayLike, t: float = 0.0) -> float:
        """Return about the mean time between events near ``x``: a finite time, in any state.

        Where a few events change the counts' pace, it is cut to a share of their relaxation time.
        """
        n, changes = self._trial_counts(x, t), self._changes()
        rates = self._clock_rates(n)
        # One slow event can set off fast ones, and an absorbing state has no pace of its own.
        near = n + (changes[rates > 0] if rates.any() else np.eye(n.size))
        for states in (near, n + np.arange(1, 5)[:, None]):
            others = [self._clock_rates(state) for state in states if state.min() >= 0]
            live = np.array([row for row in (rates, *others) if 0 < row.sum() < math.inf])
            if live.size:
                relaxation = 0.0 if self._overrides("restrict") else np.abs(live - rates).max()
                return float(1 / max(live.sum(axis=1).mean(), WAITS_TO_RELAX * relaxation))
        return 1.0

    def time_step(self) -> float:
        """Return a typical time between events, for sizing chunks of work."""
        total = np.abs(self._clock_rates(np.full(self._changes().shape[1], 100.0))).sum()
        return float(1 / total) if 0 < total < math.inf else 1.0

    def check_coarse(self, x: ArrayLike) -> None:
        """Refuse coarse variables with a conserved total, along which no root is isolated."""
        n, changes = self._trial_counts(x, 0.0), self._changes()
        # Several states, since a nonlinear restriction can be flat at one.
        states = [state for shift in (0, 1, 7) for state in (n + shift, 2 * n + shift)]
        moves = np.array(
            [
                self.trial("restrict", tuple(state + change)) - before
                for state in states
                for before in [self.trial("restrict", tuple(state))]
                for change in changes
                if (state + change).min() >= 0
            ]
        ).reshape(-1, np.size(x))
        weights = _conserved_weights(moves[np.isfinite(moves).all(axis=1)])
        if weights is not None:
            names = [variable.name for variable in as_variables(self.variables, weights.size)]
            total = " ".join(
                f"{w:+.4g} {name}" for w, name in zip(weights, names, strict=True) if w
            )
            total = total.replace("+1 ", "+").replace("-1 ", "-").removeprefix("+")
            total = total.replace(" +", " + ").replace(" -", " - ")
            raise InputError(
                f"No reaction of {type(self).__name__} changes {total}, so the coarse dynamics has "
                f"a direction without drift or noise. Drop {names[np.flatnonzero(weights)[-1]]} "
                "from the coarse variables: leave it out in restrict(), and restore it in lift() "
                "from the total, kept as a parameter."
            )

    def variance_reduction(self) -> Reduction:
        return None if self._overrides("propensity_bounds") else "martingale"

    def runner(self, request: Request) -> Runner:
        changes = self._changes()
        self._clock_rates(self._trial_counts(request.starts[0], request.times[0]))
        reactor = Reactor(self, changes, request.dimension, self._overrides("propensity_bounds"))

        def run(request: Request) -> FloatArray:
            counts = _whole_counts(reactor.lift(request), request)
            try:
                with self._refusing_time():
                    return reactor.run(request, counts)
            except Stop as stop:
                raise request.failure(stop.row, self._cause(stop)) from None

        return run

    def _overrides(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(ReactionNetwork, name)

    def _changes(self) -> FloatArray:
        """Return the stoichiometry, checked, as (reactions, species)."""
        if not hasattr(self, "stoichiometry"):
            raise self.missing("stoichiometry, a row for each reaction")
        name = f"{type(self).__name__}.stoichiometry"
        changes = as_floats(self.stoichiometry, name)
        if changes.ndim != 2 or changes.size == 0 or (changes % 1).any():
            raise InputError(
                f"{name} must hold whole numbers, in a row for each reaction with a column for "
                "each species. Birth and death of one species are ((1,), (-1,))."
            )
        if len(changes) > LONGEST_TUPLE:
            raise InputError(f"{name} has {len(changes)} reactions; the limit is {LONGEST_TUPLE}.")
        return changes

    def _trial_counts(self, x: ArrayLike, t: float) -> FloatArray:
        start = as_point(x, "x")[None]
        n = self.trial_state(Request(start, np.zeros(1, int), np.array([t]), np.zeros(2, "u8")))
        species = self._changes().shape[1]
        self.require_shape("lift", np.array(n), species, "one for each column of stoichiometry")
        return np.array(n)

    def _clock_rates(self, n: FloatArray) -> FloatArray:
        """Return the propensities, or their bounds where they depend on time."""
        bounded = self._overrides("propensity_bounds")
        reactions, reason = len(self._changes()), "one for each row of stoichiometry"
        with self._refusing_time():
            rates = self.trial("propensities", tuple(n), 0.0 if bounded else UnreadableTime())
        self.require_shape("propensities", rates, reactions, reason)
        if bounded:
            rates = self.trial("propensity_bounds", tuple(n))
            self.require_shape("propensity_bounds", rates, reactions, reason)
        return rates

    @contextlib.contextmanager
    def _refusing_time(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if TimeWithheld.__name__ not in str(error):
                raise
            raise InputError(
                f"{type(self).__name__}.propensities depends on the time t, and holding it fixed "
                "between events would not be exact. Add a method propensity_bounds(self, n) that "
                "returns, for each reaction, a rate that its propensity exceeds at no time."
            ) from None

    def _cause(self, stop: Stop) -> str:
        n = np.array(stop.counts)
        state = f"the counts {shown(n.astype(int))} at t = {stop.time:g}"
        if stop.too_many_events:
            return (
                f"from {state} it would pass the limit of {MOST_EVENTS:.0e} events in one burst. "
                "The network explodes, or the burst is too long for rates this fast."
            )
        if n.min() < 0:
            return (
                f"a reaction led to {state}. A propensity must be 0 wherever its reaction would "
                "take more of a species than there is."
            )
        rates = self._clock_rates(n)
        bad = np.where(np.isfinite(rates), rates, -math.inf)
        if bad.min() < 0:
            return (
                f"reaction {bad.argmin()} has the rate {rates[bad.argmin()]:g} for {state}. "
                "A rate must be finite and not negative."
            )
        return f"after {state}, a propensity was negative, NaN or above its propensity_bounds."


def _whole_counts(lifted: FloatArray, request: Request) -> FloatArray:
    counts = np.rint(lifted)
    good = (np.abs(lifted - counts) <= COUNT_ROUNDING) & (counts >= 0) & (counts <= LARGEST_COUNT)
    if not good.all():
        row = int(np.argmin(good.all(axis=1)))
        raise request.failure(
            row,
            f"lift gave {shown(lifted[row])}, but counts are whole numbers from 0 to 2^52. "
            "Round each with self.round_at_random(count, rng), and keep the starts in the model's "
            "domain with bounds in its variables, or with feasible().",
        )
    return counts


def _conserved_weights(moves: FloatArray) -> FloatArray | None:
    """Return the weights of the first combination of columns that no row of ``moves`` changes."""
    sizes = np.linalg.norm(moves, axis=0)
    sizes[sizes == 0] = 1.0
    unit = moves / sizes
    for last in range(unit.shape[1]):
        earlier = np.linalg.lstsq(unit[:, :last], -unit[:, last])[0]
        if np.linalg.norm(unit[:, :last] @ earlier + unit[:, last]) < RANK_ROUNDING:
            weights = np.zeros(unit.shape[1])
            weights[: last + 1] = *np.where(np.abs(earlier) < RANK_ROUNDING, 0.0, earlier), 1.0
            weights /= sizes
            return weights / weights[np.flatnonzero(weights)[0]]
    return None
