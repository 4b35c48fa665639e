"""Ending a run from deep inside it, when its callback asks."""

import math
from collections.abc import Callable
from typing import Any

from eqfree.drivers.campaign import Callback, wants_stop

REPORT_GROWTH = 1.05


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
