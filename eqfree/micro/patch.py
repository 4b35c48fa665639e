"""Lattice models, for the patch scheme."""

from typing import TYPE_CHECKING

import attrs
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.variables import Variable


@attrs.frozen(kw_only=True)
class PatchModel:
    """Differential equations on a fine lattice, each point coupled to its nearest neighbours.

    Decorate a subclass with ``@attrs.frozen(kw_only=True)``, and give it ``rate`` and:

    ``spacing``
        The distance between lattice points.
    ``period``
        After how many points the medium repeats; 1 if it is uniform or varies slowly.
    ``variables``
        Optional for one field: a name or a Variable for each.

    In two dimensions, ``spacing`` and ``period`` may be pairs.
    """

    if TYPE_CHECKING:

        @property
        def spacing(self) -> ArrayLike: ...

        @property
        def period(self) -> ArrayLike: ...

        @property
        def variables(self) -> tuple[Variable | str, ...] | None: ...

    else:
        variables = None

    def rate(self, u: FloatArray, x: FloatArray, t: float) -> ArrayLike:
        """Return du/dt at the inner points of every patch.

        Parameters
        ----------
        u : (patches, n + 2) or (patches, n + 2, n + 2) array
            The field, with one edge point on each side that the scheme has filled in. Several
            fields are stacked on a first axis, so that ``a, b = u``.
        x : array
            The position of each point of one field. In two dimensions, ``x, y = x``.

        Returns
        -------
        array
            Shaped as ``u`` less its edges: ``u[..., 1:-1]`` or ``u[..., 1:-1, 1:-1]``.
        """
        raise InputError(f"{type(self).__name__} must define rate(u, x, t).")
