"""The errors that eqfree raises."""

from typing import Any

MOST_SHOWN = 20


class EqfreeError(Exception):
    """A failure, with its cause and what to change.

    ``result`` holds the partial result, or None where the work had not begun.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class InputError(EqfreeError, ValueError):
    """An argument, a model's definition or a file is not what it must be."""


class SimulationError(EqfreeError):
    """A burst failed: it raised, or gave NaN, an infinity or the wrong shape.

    Where the burst is known, ``start`` and ``times`` hold its arguments for ``model.replay``.
    """

    start: Any = None
    times: Any = None


class ConvergenceError(EqfreeError):
    """A search ended without an answer."""


class BudgetExceeded(EqfreeError):
    """The sampler's budget of micro time does not reach to the tolerance."""


class ScaleError(EqfreeError):
    """Fast and slow dynamics cannot be told apart, so no coarse equation is resolved."""


def shown(values: Any) -> str:
    """Write a flat array for a message: in full, or its ends if it is long."""
    if len(values) <= MOST_SHOWN:
        return str(values.tolist())
    ends = [*values[:3].tolist(), "...", *values[-3:].tolist()]
    return f"[{', '.join(map(str, ends))}] ({len(values):,} values)"
