"""``eq.plot``: from a result's type to its figure."""

import importlib
import io
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eqfree.core.errors import InputError
from eqfree.plotting import figures

Panel = Callable[[Any, Axes], None]
Layout = TypeVar("Layout", bound=Callable[[Any], Sequence[Panel]])

PANEL_INCHES = (4.6, 3.6)
MOST_COLUMNS = 3
_LAYOUTS: dict[type, Callable[[Any], Sequence[Panel]]] = {}


def panels_of(kind: type) -> Callable[[Layout], Layout]:
    """Register the function that lists the panels of a kind of result, the main one first."""

    def register(layout: Layout) -> Layout:
        _LAYOUTS[kind] = layout
        return layout

    return register


def plot(result: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Draw a result, and return the figure. Matplotlib's global state is left alone.

    Parameters
    ----------
    result
        Anything that a driver or a fit returns. A list of results gives one row each.
    ax
        Axes to draw in. One takes the main panel; several take the panels in order. By default a
        new figure holds them all: call its ``savefig``, or let a notebook show it.
    """
    results = result if isinstance(result, list | tuple) else [result]
    drawings = [(panel, item) for item in results for panel in _panels(item)]
    if not drawings:
        raise InputError("There is nothing to plot: the list of results is empty.")
    if ax is None:
        axes = _new_axes(len(drawings), len(drawings) // len(results))
    elif isinstance(ax, Axes):
        axes, drawings = [ax] * len(results), [(_panels(item)[0], item) for item in results]
    else:
        axes = list(np.ravel(np.array(ax, dtype=object)))
    for (panel, item), target in zip(drawings, axes, strict=False):
        panel(item, target)
    figure = axes[0].figure.figure
    assert isinstance(figure, Figure)
    return figure


def _panels(result: Any) -> Sequence[Panel]:
    for module in pkgutil.iter_modules(figures.__path__):
        importlib.import_module(f"{figures.__name__}.{module.name}")
    if type(result) not in _LAYOUTS:
        known = ", ".join(sorted(kind.__name__ for kind in _LAYOUTS))
        raise InputError(f"eq.plot draws {known}; it cannot draw a {type(result).__name__}.")
    return _LAYOUTS[type(result)](result)


class _NotebookFigure(Figure):
    """A figure that shows in a notebook although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _new_axes(count: int, per_result: int) -> list[Axes]:
    columns = per_result if per_result <= MOST_COLUMNS else 2 if per_result == 4 else MOST_COLUMNS
    rows = -(-count // columns)
    size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    figure = _NotebookFigure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
