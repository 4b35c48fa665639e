"""Ending a run from deep inside it, when its callback asks."""

from collections.abc import Callable
from typing import Any

from eqfree.drivers.campaign import Callback, wants_stop


class Stopped(Exception):
    """The callback has asked to stop. The driver catches this and returns its partial result."""


def stop_if_asked(callback: Callback | None, partial: Callable[[], Any]) -> None:
    if wants_stop(callback, partial):
        raise Stopped
