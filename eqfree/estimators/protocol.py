"""What an estimator must provide."""

from typing import Protocol, runtime_checkable

from eqfree.core.basis import Basis, Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate


@runtime_checkable
class Estimator(Protocol):
    """Turns bursts into a local drift and diffusion.

    Subclass ``LeastSquares`` to replace one of the two. An estimator that needs finely recorded
    paths adds a method ``recording_step(dt) -> float``, which drivers call with the model's step.
    """

    def drift(self, bursts: Bursts, basis: Basis) -> Coefficients:
        """Fit the drift, as a combination of ``basis``, to healed bursts.

        ``bursts.starts`` are the points that were lifted, before healing.
        """

    def diffusion(self, bursts: Bursts) -> Estimate:
        """Estimate sigma sigma^T, as (d, d), from healed bursts less their integrated drift.

        Raises ``ScaleError`` where the bursts do not resolve it.
        """


def as_estimator(estimator: object) -> Estimator:
    if isinstance(estimator, type) or not isinstance(estimator, Estimator):
        raise InputError(
            "estimator must be an instance with the methods drift and diffusion, such as "
            f"eq.LeastSquares(), not {estimator!r}."
        )
    return estimator
