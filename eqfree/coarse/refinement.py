"""Choosing a basis: refine it until the misfit is within noise, and put the rest in the error."""

import itertools
from collections.abc import Iterable
from typing import Protocol

import attrs
import numpy as np
from scipy.special import chdtri, fdtrc

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import CUBIC, Hierarchy, Level
from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients, monomial_powers
from eqfree.core.errors import InputError

# The chance that a round of tests admits any term that is not there.
FALSE_ALARM = 0.01
MOST_TERMS = 400
# Mallows' rule: terms lower the squared error if their effect is twice their variance. This keeps
# out those that are significant but, for want of strong instruments, wild.
LEAST_GAIN = 2
BULK = 0.8
# A level of splines doubles the terms. Other levels are cheap, and count from this much less.
PLAIN_SHARE = 0.1
# Terms as significant as this widen the band even where they are too wild to join the fit.
CERTAIN = 1e-4
# A term is tried only where about this many sites share its weight.
LEAST_SITES = 5
# The error holds the variance of the next terms, and this share of their fitted value. A term that
# was just missed is then covered at least 92% of the time, whatever its size.
MISFIT_SHARE = 0.75
# A test of more terms than this share of the error's degrees of freedom is split in parts.
TEST_SHARE = 0.25
# Added to a covariance, as a share of its trace, so that repeated terms leave it invertible.
ROUNDING = 1e-13
NORMAL_KURTOSIS = 3


class Fitter(Protocol):
    """Fits one set of data in many bases."""

    def prepare(self, basis: Hierarchy) -> None:
        """Go through the data for a basis that holds those of the next fits."""

    def fit(self, basis: Hierarchy) -> Coefficients: ...

    def scores(self, basis: Hierarchy, others: Hierarchy) -> Coefficients:
        """Sum the residuals of the fit in ``basis`` against other instruments."""


def total_degree(dimension: int, degree: int, mixed_degree: int | None = None) -> set[Level]:
    """List the levels of a polynomial; on a ring, a degree is a harmonic."""
    return set(map(tuple, monomial_powers(dimension, degree, mixed_degree).tolist()))


@attrs.frozen
class Refiner:
    """Chooses among the levels of ``frame``.

    Attributes
    ----------
    sites : (n, d) array
        A sample of the states that inform the fit.
    foresight
        How many halvings of the splines are tried along each axis, however plain the fit so far.
    negligible : (outputs,) array or float
        Splines that move the fit by less than this are left to the error, however significant.
    """

    frame: Hierarchy
    sites: FloatArray
    foresight: int = 3
    negligible: FloatArray | float = 0.0
    most_terms: int = MOST_TERMS
    _supported: dict[Level, list[tuple[int, ...]]] = attrs.field(factory=dict, init=False)

    def basis(self, levels: Iterable[Level]) -> Hierarchy:
        return self.frame.with_terms(term for level in levels for term in self._terms(level))

    def refine(self, fitter: Fitter, least: set[Level], guess: Iterable[Level] = ()) -> set[Level]:
        """Add to ``least`` the levels that the data call for, the smallest first."""
        chosen = least.union(guess)
        while trials := self._trials(chosen):
            fitter.prepare(self.basis(chosen.union(*trials)))
            found = self._smallest_significant(fitter, chosen, trials)
            if not found:
                break
            chosen = chosen.union(*found)
        # A level may have stood in for one that came later.
        for level in sorted(chosen - least, key=lambda level: (-sum(level), level)):
            is_last = not any(above in chosen for above in _above(level))
            if (
                is_last
                and self._terms(level)
                and not self.matters(fitter, chosen - {level}, {level}, FALSE_ALARM)
            ):
                chosen.remove(level)
        return chosen

    def margin(self, fitter: Fitter, chosen: set[Level]) -> set[Level]:
        """Return the next levels: enough to hold an even and an odd function on each axis."""
        margin: set[Level] = set()
        trials = self._trials(chosen)
        fitter.prepare(self.basis(chosen.union(*trials)))
        for trial in trials:
            # A level of one function is even or odd, so it takes the next one with it.
            is_lone = len(self.frame.functions(min(trial, key=sum))) == 1
            is_next = len(trial) == 1 or (len(trial) == 2 and is_lone and _is_pure(trial))
            if is_next or self.matters(fitter, chosen, trial, CERTAIN):
                margin |= trial
        return margin

    def remainder(self, fitter: Fitter, chosen: set[Level]) -> Expansion:
        """Return the misfit of the margin, with its error widened for what may lie beyond."""
        margin = self.margin(fitter, chosen)
        misfit = self.misfit(fitter, chosen, margin)
        inflation = np.sqrt(1 + self._unexplained(fitter, chosen, margin))
        return attrs.evolve(misfit, deviations=inflation * misfit.deviations)

    def _unexplained(self, fitter: Fitter, chosen: set[Level], margin: set[Level]) -> float:
        """Measure a misfit beyond the margin that is too faint to be significant.

        Returns by how much the next two levels' chi-square exceeds its mean, at worst, over
        the number of terms in the margin: the share by which the margin's variance falls short.
        """
        both, excess = chosen | margin, 0.0
        for trial in (whole - both for whole in self._trials(chosen) if _is_pure(whole)):
            if margin and len(trial) <= 2 and self._size(trial):
                size, chance = self._size(trial), self.chance(fitter, both, trial)
                excess = max(excess, chdtri(size, np.clip(chance, CERTAIN, 1)) - size)
        return excess / max(self._size(margin), 1)

    def fitted(self, fitter: Fitter, chosen: set[Level]) -> Expansion:
        basis = self.basis(chosen)
        return Expansion.of(basis, fitter.fit(basis))

    def misfit(self, fitter: Fitter, chosen: set[Level], wider: set[Level]) -> Expansion:
        """Return what the levels ``wider`` change in the fit, with that among its deviations."""
        change = self._change(fitter, chosen, wider)
        return change.widened(change.basis, MISFIT_SHARE * change.values[None])

    def chance(self, fitter: Fitter, chosen: set[Level], trial: set[Level]) -> float:
        """Return the chance that noise alone leaves residuals so like the terms of ``trial``.

        Unlike a test of their coefficients, this keeps its power where instruments are weak.
        """
        fit = fitter.scores(self.basis(chosen), self.basis(trial))
        added = np.arange(len(fit.values))
        parts = np.array_split(added, int(added.size / max(1, TEST_SHARE * fit.freedom)) + 1)
        chances = [_hotelling(fit, part) for part in parts if part.size]
        return float(np.min(chances) * np.size(chances))

    def matters(self, fitter: Fitter, chosen: set[Level], trial: set[Level], chance: float) -> bool:
        """Say whether the levels ``trial`` are significant at ``chance``, and not negligible."""
        if self.chance(fitter, chosen, trial) > chance:
            return False
        try:
            return not self._is_negligible(self._change(fitter, chosen, trial))
        except InputError:
            return False

    def _is_negligible(self, change: Expansion) -> bool:
        share = 1.0 if change.basis.has_splines else PLAIN_SHARE
        return bool((np.abs(change(self.sites)) <= share * self.negligible).all())

    def _repays(self, fitter: Fitter, chosen: set[Level], trial: set[Level]) -> bool:
        """Say whether ``trial`` moves the fit, over the data, by more than the noise it brings."""
        try:
            change = self._change(fitter, chosen, trial)
        except InputError:
            return False
        values, errors = change.with_error(self.sites)
        if self._is_negligible(change):
            return False
        gains = values**2 - LEAST_GAIN * errors**2
        # Where data are scarce, the band shows the noise, which must not blunt the fit elsewhere.
        in_bulk = errors <= np.quantile(errors, BULK, axis=0)
        return bool((gains.sum(axis=0) > 0).any() or (gains.sum(axis=0, where=in_bulk) > 0).any())

    def _change(self, fitter: Fitter, chosen: set[Level], wider: set[Level]) -> Expansion:
        large = self.fitted(fitter, chosen | wider)
        small = self.fitted(fitter, chosen).on(large.basis)
        return Expansion(
            large.basis, large.values - small.values, large.deviations - small.deviations
        )

    def _smallest_significant(
        self, fitter: Fitter, chosen: set[Level], trials: list[set[Level]]
    ) -> list[set[Level]]:
        for _, group in itertools.groupby(trials, key=self._size):
            found = [
                (chance, index, trial)
                for index, trial in enumerate(group)
                if (chance := self.chance(fitter, chosen, trial)) < FALSE_ALARM / len(trials)
                and self._repays(fitter, chosen, trial)
            ]
            sizes = itertools.accumulate(self._size(trial) for *_, trial in sorted(found))
            room = self.most_terms - self._size(chosen)
            if found:
                pairs = zip(sorted(found), sizes, strict=True)
                return [trial for (*_, trial), size in pairs if size <= room]
        return []

    def _trials(self, chosen: set[Level]) -> list[set[Level]]:
        """List the sets of levels that could be added, by size, as many as there is room for."""
        dimension = self.frame.low.size
        reached = np.max(list(chosen), axis=0).tolist()
        tops = {above for level in chosen for above in _above(level)}
        if dimension <= 3:
            tops |= {above for level in tops for above in _above(level)}
        for axis, unit in enumerate(np.eye(dimension, dtype=int)):
            # Look far along the axes, for a ripple that coarser levels do not feel.
            ahead = max(reached[axis] + 2, min(reached[axis] + 1, CUBIC) + self.foresight)
            tops |= {tuple((step * unit).tolist()) for step in range(reached[axis], ahead + 1)}
        options = [_closure(top) - chosen for top in sorted(tops - chosen) if self._terms(top)]
        options.sort(key=lambda trial: (not _is_pure(trial), self._size(trial)))
        trials, taken = [], set(chosen)
        for trial in options:
            if self._size(taken | trial) <= self.most_terms:
                taken |= trial
                trials.append(trial)
        return sorted(trials, key=self._size)

    def _size(self, levels: set[Level]) -> int:
        return sum(len(self._terms(level)) for level in levels)

    def _terms(self, level: Level) -> list[tuple[int, ...]]:
        """List a level's terms, less the splines that lie where there are hardly any data."""
        if level not in self._supported:
            basis = self.frame.with_levels([level])
            terms = basis.listed()
            if basis.has_splines:
                weights = basis(self.sites) ** 2
                total = weights.sum(axis=0)
                shared = (total**2 > LEAST_SITES * (weights**2).sum(axis=0)) & (total > 0.5)
                terms = list(itertools.compress(terms, shared))
            self._supported[level] = terms
        return self._supported[level]


def _above(level: Level) -> list[Level]:
    return [(*level[:axis], step + 1, *level[axis + 1 :]) for axis, step in enumerate(level)]


def _closure(top: Level) -> set[Level]:
    return set(itertools.product(*(range(step + 1) for step in top)))


def _is_pure(trial: set[Level]) -> bool:
    """Say whether the levels all lie along an axis."""
    return all(np.count_nonzero(level) == 1 for level in trial)


def _hotelling(fit: Coefficients, terms: IntArray) -> FloatArray:
    """Test, in each output, that the scores of ``terms`` vanish. Return the chances."""
    values = fit.values[terms].T
    deviations = fit.deviations[:, terms].transpose(2, 0, 1)
    floor = ROUNDING * np.square(deviations).sum(axis=(1, 2)) + np.finfo(float).tiny
    covariance = deviations.swapaxes(1, 2) @ deviations + floor[:, None, None] * np.eye(terms.size)
    direction = np.linalg.solve(covariance, values[..., None])
    wald = np.maximum((values * direction[..., 0]).sum(axis=1), 0)
    freedom = min(fit.freedom, 1e6)
    rest = np.full(len(values), freedom - terms.size + 1.0)
    ratio = wald * rest / (freedom * terms.size)
    if fit.freedom < np.inf:
        # Where a few blocks hold all the evidence, its variance has that few degrees of freedom.
        squares = (deviations @ direction)[..., 0] ** 2
        shares = squares / (squares.sum(axis=1, keepdims=True) + np.finfo(float).tiny)
        rest = rest / np.maximum(1, (shares**2).sum(axis=1) * freedom / NORMAL_KURTOSIS)
    return fdtrc(terms.size, rest, ratio)
