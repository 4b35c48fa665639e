"""Spreading kernels, which release the GIL, over cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_threads(
    task: Callable[[Item], Output], items: Sequence[Item], workers: int | None = None
) -> Iterator[Output]:
    """Yield ``task(item)`` in order, computed on ``workers`` threads (by default, all cores)."""
    threads = min(workers or core_count(), len(items)) if len(items) > 1 else 1
    if threads <= 1:
        yield from map(task, items)
        return
    # A pool for each call costs 0.1 ms, and unlike a lasting one it survives a fork.
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(task, items)
