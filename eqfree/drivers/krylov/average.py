"""Pooling the roots of successive ensembles."""

import attrs
import numpy as np

from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.krylov.answer import Answer, batch_mean


@attrs.define(eq=False)
class Average:
    """The mean root of the ensembles since Newton's steps sank into the noise.

    Attributes
    ----------
    pooled, bursts
        None and 0 while the roots still move.
    """

    pooled: Answer | None = None
    bursts: int = 0
    previous: Uncertain | None = None

    def add(self, answer: Answer, bursts: int) -> Answer | None:
        """Pool an answer, or begin again if it differs from the last by more than noise."""
        previous, self.previous = self.previous, batch_mean(answer.roots)
        if previous is None or not _agree(self.previous, previous):
            self.restart()
            return None
        self.bursts += bursts
        if self.pooled:
            share = bursts / self.bursts
            # A bias that only the larger ensemble shows is in both.
            healing = np.maximum(self.pooled.healing * (share < 0.5), answer.healing)
            answer = attrs.evolve(
                answer,
                roots=(1 - share) * self.pooled.roots + share * answer.roots,
                healing=healing,
                curvature=np.maximum(self.pooled.curvature, answer.curvature),
            )
        self.pooled = answer
        return answer

    def restart(self) -> None:
        self.pooled, self.bursts = None, 0


def _agree(latest: Uncertain, previous: Uncertain) -> bool:
    noise = np.linalg.norm(np.hypot(latest.noise, previous.noise))
    gap = np.linalg.norm(latest.value - previous.value)
    return bool(gap < 3 * min(noise, 2 * np.linalg.norm(previous.noise)))
