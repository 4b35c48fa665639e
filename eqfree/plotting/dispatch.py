"""``eq.plot``: from a result's type to its figure."""

import importlib
import io
import pkgutil
from collections.abc import Callable, Sequence
from types import GenericAlias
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
# Where each variable has a panel, only this many are drawn.
MOST_PANELS = 5
_LAYOUTS: dict[type | GenericAlias, Callable[[Any], Sequence[Panel]]] = {}


def panels_of(kind: type) -> Callable[[Layout], Layout]:
    """Register the function that lists the panels of a kind of result, the main one first.

    For ``list[Record]`` it lists panels that show several together, or none for a row each.
    """

    def register(layout: Layout) -> Layout:
        _LAYOUTS[kind] = layout
        return layout

    return register


def plot(result: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Draw a result, and return the figure. Matplotlib's global state is left alone.

    Parameters
    ----------
    result
        A root, orbit, field, branch, trajectory, patch solution, fit, ``Bursts`` or ``Series``.
        A list gives one row each, but the roots from ``find_roots`` share a panel.
    ax
        Axes to draw in. One takes the main panel; several take the panels in order. By default a
        new figure holds them all: call its ``savefig``, or let a notebook show it.
    """
    rows = _rows(result if isinstance(result, list | tuple) else [result])
    drawings = [(panel, item) for panels, item in rows for panel in panels]
    if ax is None:
        axes = _new_axes(len(drawings), len(drawings) // len(rows))
    elif isinstance(ax, Axes):
        axes, drawings = [ax] * len(rows), [(panels[0], item) for panels, item in rows]
    else:
        axes = list(np.ravel(np.array(ax, dtype=object)))
    for (panel, item), target in zip(drawings, axes, strict=False):
        panel(item, target)
    figure = axes[0].figure.figure
    assert isinstance(figure, Figure)
    return figure


def _rows(results: Sequence[Any]) -> list[tuple[Sequence[Panel], Any]]:
    """Pair each row's panels with what they draw."""
    if not results:
        raise InputError("There is nothing to plot: the list of results is empty.")
    for module in pkgutil.iter_modules(figures.__path__):
        importlib.import_module(f"{figures.__name__}.{module.name}")
    kinds = tuple({type(result) for result in results})
    joint_layout = _LAYOUTS.get(GenericAlias(list, kinds))
    if joint_layout and (panels := joint_layout(results)):
        return [(panels, results)]
    return [(_panels(result), result) for result in results]


def _panels(result: Any) -> Sequence[Panel]:
    if type(result) not in _LAYOUTS:
        known = ", ".join(sorted(kind.__name__ for kind in _LAYOUTS if isinstance(kind, type)))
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
