"""A field that has been simulated on patches."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.grid_frame import grid_frame
from eqfree.core.text import table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas

AXIS_NAMES = "xy"


@attrs.frozen(kw_only=True, eq=False)
class PatchSolution:
    """The coarse field at the centre of each patch.

    Attributes
    ----------
    times : (m,) array
    centres : tuple of arrays
        Along each axis, where the coarse field is given.
    u : (m, patches, d) or (m, patches, patches, d) Estimate
        The mean over one period of the medium. Its interval is for the same mean in a simulation
        of the whole lattice. Times that a partial result has not reached are NaN.
    points : tuple of (patches, n) arrays
        Along each axis, the lattice points of each patch.
    micro : (patches, n, d) or (patches, n, patches, n, d) array
        The field at those points, at the last time reached.
    order
        Of the interpolation between patches: a number, or "spectral".
    share
        The part of the lattice that the patches cover.
    converged
        False for the partial result of a run that has not ended.
    """

    times: FloatArray
    centres: tuple[FloatArray, ...]
    u: Estimate
    variables: tuple[Variable, ...]
    points: tuple[FloatArray, ...] = attrs.field(metadata={"json": False}, repr=False)
    micro: FloatArray = attrs.field(metadata={"json": False}, repr=False)
    order: int | str
    share: float
    converged: bool = True
    provenance: Provenance | None = None

    @property
    def reached(self) -> int:
        """How many of the times have values."""
        return int(np.isfinite(self.u.value).reshape(self.times.size, -1)[:, 0].sum())

    def to_frame(self) -> "pandas.DataFrame":
        """Return the coarse field as a table, a row per time, patch and variable."""
        axes = {"t": self.times, **dict(zip(AXIS_NAMES, self.centres, strict=False))}
        return grid_frame(self.u, axes, self.variables)

    def __str__(self) -> str:
        last, rows = self.reached - 1, []
        for axis, variable in enumerate(self.variables):
            field = self.u[last, ..., axis]
            extent = f"{field.value.min():.5g} to {field.value.max():.5g}"
            rows.append((variable.label, f"{extent}, within {field.half_width.max():.2g}"))
        counts, sizes = (" x ".join(str(p.shape[k]) for p in self.points) for k in (0, 1))
        rows.append(("patches", f"{counts}, of {sizes} points: {self.share:.2%} of the lattice"))
        rows.append(("order", str(self.order)))
        kind = "Patch solution" if self.converged else "Unfinished patch solution"
        return table(f"{kind} from t = {self.times[0]:g}, at t = {self.times[last]:g}", rows)
