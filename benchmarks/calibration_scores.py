"""Repeating one question, and counting how often its intervals hold the truth."""

import collections
import time
from collections.abc import Callable

import attrs
import numpy as np

import eqfree as eq

# An error of this many half-widths is four standard errors.
GROSS = 2.0


@attrs.frozen
class Cell:
    """``ask(sampler)`` yields the name of each quantity, with its ``misses``.

    If it raises after yielding, the run counts as refused, and what it gave is still scored.
    With ``black_box`` no noise is cancelled, as for a model in plain Python.
    """

    method: str
    name: str
    model: eq.MicroModel
    ask: Callable
    black_box: bool = False


def misses(estimate, truth):
    """Return 0 for a truth that is covered, and else its distance in half-widths."""
    truth = np.reshape(truth, estimate.shape if np.size(truth) > 1 else ())
    beyond = np.maximum(np.maximum(estimate.low - truth, truth - estimate.high), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.ravel(np.where(beyond > 0, 1 + beyond / estimate.half_width, 0.0))


@attrs.define
class Tally:
    """Each quantity's share covered in each run, and the runs that were refused or far out."""

    covered: dict = attrs.field(factory=lambda: collections.defaultdict(list))
    refusals: dict = attrs.field(factory=dict)
    gross: dict = attrs.field(factory=dict)
    costs: list = attrs.field(factory=list)
    seconds: list = attrs.field(factory=list)

    def run(self, cell, seed):
        sampler = eq.Sampler(cell.model, rng=seed, workers=1, black_box=cell.black_box)
        began = time.process_time()
        try:
            for quantity, errors in cell.ask(sampler):
                self.covered[quantity].append(np.mean(errors <= 1))
                if np.max(errors) > GROSS:
                    self.gross[seed] = f"{quantity} is {np.max(errors):.2g} half-widths out"
        except eq.EqfreeError as error:
            self.refusals[seed] = f"{type(error).__name__}: {error}"
        self.costs.append(sampler.cost.micro_time)
        self.seconds.append(time.process_time() - began)

    def row(self):
        runs = len(self.costs)
        coverage = ", ".join(f"{name} {np.mean(hits):.2f}" for name, hits in self.covered.items())
        cost = float(f"{np.median(self.costs):.2g}")
        shares = coverage, len(self.gross), f"{len(self.refusals) / runs:.0%}"
        return runs, *shares, f"{cost:g}", f"{np.median(self.seconds):.2g}"


def tally(cell, first_seed, least, most, seconds):
    """Run from ``least`` to ``most`` seeds, for about ``seconds`` of CPU beyond the first."""
    result = Tally()
    for count in range(most):
        if count >= least and sum(result.seconds[1:]) >= seconds:
            break
        result.run(cell, first_seed + count)
    return result
