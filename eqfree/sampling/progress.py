"""A progress bar in units of micro time."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

# Work that ends sooner shows no bar.
DELAY_SECONDS = 1.0
LAYOUT = (
    "{desc}: {percentage:3.0f}%|{bar}| micro time {n:.3g} of {total:.3g} [{elapsed}<{remaining}]"
)


class Progress:
    """One bar for the outermost piece of work. ``shown=None`` means in a terminal or notebook."""

    def __init__(self, shown: bool | None) -> None:
        self.shown = shown
        self._bar: Any = None

    @contextlib.contextmanager
    def task(self, name: str) -> Iterator[None]:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if self._bar is not None or not (watched if self.shown is None else self.shown):
            yield
            return
        from tqdm import tqdm

        delay = 0.0 if self.shown else DELAY_SECONDS
        with tqdm(desc=name, total=1e-300, delay=delay, leave=False, bar_format=LAYOUT) as bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def expect(self, micro_time: float, *, at_least: bool = False) -> None:
        """State the cost that remains."""
        if self._bar is not None:
            total = self._bar.n + micro_time * (1 + 1e-9)
            self._bar.total = max(total, self._bar.total) if at_least else total

    def advance(self, micro_time: float) -> None:
        if self._bar is not None:
            self._bar.update(micro_time)
