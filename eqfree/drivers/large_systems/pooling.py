"""Pooling the roots of successive ensembles."""

import attrs
import numpy as np

from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.large_systems.answer import Answer


@attrs.define(eq=False)
class AnswerPool:
    """The mean root of the ensembles since Newton's steps sank into the noise.

    Attributes
    ----------
    pooled, bursts
        None and 0 while the roots still move.
    """

    cancelling: Cancelling
    pooled: Answer | None = None
    bursts: int = 0
    previous: Answer | None = None

    def add(self, answer: Answer, bursts: int) -> Answer | None:
        """Pool an answer, or begin again if it differs from the last by more than noise."""
        previous, self.previous = self.previous, self._resting_on(answer, bursts)
        if previous is None or not _agree(self.previous, previous):
            self.restart()
            return None
        self.bursts += bursts
        if pooled := self.pooled:
            share = bursts / self.bursts
            # A bias that only the larger ensemble shows is in both.
            healing = np.maximum(pooled.healing * (share < 0.5), answer.healing)
            means = {
                name: (1 - share) * getattr(pooled, name) + share * getattr(answer, name)
                for name in ("roots", "lifted", "spread")
            }
            curvature = np.maximum(pooled.curvature, answer.curvature)
            answer = attrs.evolve(answer, healing=healing, curvature=curvature, **means)
        self.pooled = self._resting_on(answer, self.bursts)
        return self.pooled

    def restart(self) -> None:
        self.pooled, self.bursts = None, 0

    def _resting_on(self, answer: Answer, bursts: int) -> Answer:
        return attrs.evolve(answer, unseen=self.cancelling.unseen(answer.spread, bursts))


def _agree(latest: Answer, previous: Answer) -> bool:
    one, other = (np.linalg.norm(answer.noise) for answer in (latest, previous))
    gap = np.linalg.norm(latest.root.value - previous.root.value)
    return bool(gap < 3 * min(np.hypot(one, other), 2 * other))
