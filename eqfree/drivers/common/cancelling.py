"""Cancelling a compiled model's noise, where a trial shows that it pays.

The mean of a burst and its antithetic twin is free of the noise that is linear in the normals. A
network's path less its martingale is free of the noise of the jumps themselves.
"""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.bursts import Bursts
from eqfree.drivers.common.clock import Clock
from eqfree.micro.request import Reduction
from eqfree.sampling.sampler import FreshStream, Sampler

# Independent bursts in each stage of a trial, and the gain that chance alone shows in under one
# trial of twenty by then. A first stage that shows none at all ends the trial too.
TRIAL = ((16, 4.0), (48, 1.6))
NO_GAIN, SURE_LOSS = 0.75, 200
STRONG_GAIN, LARGEST_GAIN = 20.0, 1e4
# Once the everyday noise is cancelled, n bursts may show no sign of an event whose chance is about
# 1 / n. Errors allow for one that moves a burst by this many standard deviations.
RARE_EVENT = 10.0


@attrs.frozen
class Cancelling:
    """How a driver samples, and the factor by which that cuts the variance at equal cost."""

    method: Reduction = None
    gain: float = 1.0

    @classmethod
    def tried(cls, sampler: Sampler, x: FloatArray, clock: Clock, healing: int) -> Self:
        """Measure what the model offers at ``x``, and take it if every variable clearly gains."""
        offer = cls(None if sampler.black_box else sampler.model.variance_reduction())
        if not offer.method:
            return offer
        moves = np.empty((2, 0, x.size))
        for count, clear in TRIAL:
            copies = offer.sample(sampler, np.tile(x, (count, 1)), clock.times())
            moves = np.hstack([moves, _moves([part.window(healing) for part in copies if part])])
            gain = offer._gain(moves)
            if gain > clear or gain < NO_GAIN:
                break
        return cls(offer.method, gain) if gain > clear else cls()

    def remeasured(self, healed: list[Bursts]) -> Self:
        """Take the gain from bursts that share a start, and any twins; stop where it is a loss.

        A small trial misses rare jumps, and the gain changes with the place and the bursts' length.
        """
        gain = self._gain(_moves(healed)) if len(healed[0]) >= TRIAL[-1][0] else 0.0
        if 0 < gain < NO_GAIN and len(healed[0]) >= SURE_LOSS:
            return type(self)()
        return attrs.evolve(self, gain=max(gain, 1.0)) if gain else self

    def _gain(self, moves: FloatArray) -> float:
        """Return the least gain of any variable that has noise; 0 if none has."""
        before, after = moves.var(axis=1)[:, np.ptp(moves[0], axis=0) > 0]
        gains = before / np.maximum(self.copies * after, before / LARGEST_GAIN)
        return float(gains.min()) if gains.size else 0.0

    @property
    def copies(self) -> int:
        """The bursts that are run from each start."""
        return 2 if self.method == "antithetic" else 1

    @property
    def is_strong(self) -> bool:
        """Whether rare events, more than everyday noise, set the number of bursts."""
        return self.gain > STRONG_GAIN

    def sample(
        self,
        sampler: Sampler,
        starts: FloatArray,
        times: FloatArray,
        stream: FreshStream | None = None,
        common: IntArray | None = None,
    ) -> tuple[Bursts, Bursts | None]:
        """Run a burst from each of (k, d) starts. Also return their twins, if they have any."""
        asked = {str(self.method): True} if self.method else {}
        bursts = sampler.sample(starts, times, self.copies, stream=stream, common=common, **asked)
        if self.copies == 1:
            return bursts, None
        return bursts.select(slice(0, None, 2)), bursts.select(slice(1, None, 2))

    def unseen(self, spread: FloatArray, count: int) -> FloatArray:
        """Return the error to allow for rare events in the mean of ``count`` bursts.

        ``spread`` is the standard deviation of one plain burst.
        """
        return bool(self.method) * spread * min(RARE_EVENT / count, count**-0.5)

    def least_bursts(self, plain: float) -> float:
        """Return the fewest bursts that do the work of ``plain`` independent ones."""
        return max(plain / self.gain, min(RARE_EVENT * plain**0.5, plain))


def _moves(copies: list[Bursts]) -> FloatArray:
    """Return the plain displacements, and the same with their noise cancelled, as (2, n, d)."""
    plain = copies[0].paths[:, -1] - copies[0].paths[:, 0]
    return np.array([plain, np.mean([copy.quiet_moves for copy in copies], axis=0)])
