"""What a driver tells its user as it runs: progress, partial results, and the chance to stop."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eqfree.core.errors import EqfreeError
from eqfree.micro.compiler.program import unchanging_code
from eqfree.sampling.sampler import Sampler

LOGGER = logging.getLogger("eqfree")
REPORT_GROWTH = 1.05

Callback = Callable[[Any], object]


@contextlib.contextmanager
def reporting(sampler: Sampler, name: str, partial: Callable[[], Any]) -> Iterator[None]:
    """Show one progress bar for a driver, and give any error its partial result."""
    try:
        with sampler.progress.task(name), unchanging_code():
            yield
    except EqfreeError as error:
        error.result = partial()
        raise


def wants_stop(callback: Callback | None, partial: Callable[[], Any]) -> bool:
    """Show a callback the partial result. It stops the run by returning True or StopIteration."""
    try:
        answer = callback and callback(partial())
    except StopIteration:
        return True
    return isinstance(answer, bool | np.bool_) and bool(answer)


class Stopped(Exception):
    """The callback has asked to stop. The driver catches this and returns its partial result."""


def report_is_due(steps: int) -> bool:
    """Say whether to show a partial result that costs as much as all steps so far.

    It is shown ever more rarely, which keeps the total in proportion to the steps.
    """
    before, after = (int(math.log(count, REPORT_GROWTH)) for count in (steps + 1, steps + 2))
    return after > before


def stop_if_asked(callback: Callback | None, partial: Callable[[], Any]) -> None:
    if wants_stop(callback, partial):
        raise Stopped
