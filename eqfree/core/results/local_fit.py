"""The coarse equation at one point."""

from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.scales import Scales
from eqfree.core.text import estimate_frame, table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas


@attrs.frozen
class Unresolved:
    """Stands for a quantity that the data do not give."""

    reason: str


Resolved: TypeAlias = Estimate | Unresolved


@attrs.frozen(eq=False)
class LagCurve:
    """The slope of the mean-square displacement, (lags, d), and the lag taken as its plateau."""

    lags: FloatArray
    slope: Estimate
    chosen: float | None


@attrs.frozen(kw_only=True, eq=False)
class LocalFit:
    """The drift, diffusion and Jacobian at the point ``x``.

    Attributes
    ----------
    drift : (d,) Estimate
    scales
        The burst length, the healing time and the reach of the starts.
    curve
        The diffusion estimate against lag, which ``eq.plot`` draws.
    converged
        False for the partial result of a driver that has not ended.
    """

    x: FloatArray
    drift: Estimate
    _diffusion: Resolved
    _jacobian: Resolved
    scales: Scales
    variables: tuple[Variable, ...]
    curve: LagCurve | None = attrs.field(default=None, repr=False)
    converged: bool = True
    cost: Cost = Cost()
    provenance: Provenance | None = None

    @property
    def diffusion(self) -> Estimate:
        """The (d, d) sigma sigma^T. Noise with memory has none, and raises ``ScaleError``."""
        if isinstance(self._diffusion, Unresolved):
            raise ScaleError(self._diffusion.reason, self)
        return self._diffusion

    @property
    def jacobian(self) -> Estimate:
        """The (d, d) slope of the drift. Raises ``InputError`` unless the starts span all axes."""
        if isinstance(self._jacobian, Unresolved):
            raise InputError(self._jacobian.reason, self)
        return self._jacobian

    def to_frame(self) -> "pandas.DataFrame":
        """Return the drift as a table, a row per variable."""
        return estimate_frame(self.drift, self.variables)

    def __str__(self) -> str:
        diagonal = np.diag_indices(self.x.size)
        noise = self._diffusion
        rows: list[tuple[str, object]] = [
            ("drift", self.drift),
            ("diffusion", noise[diagonal] if isinstance(noise, Estimate) else noise.reason),
        ]
        if isinstance(self._jacobian, Estimate):
            rows.append(("jacobian", self._jacobian))
        rows.append(("scales", self.scales))
        if self.cost.bursts:
            rows.append(("cost", self.cost))
        pairs = zip(self.variables, self.x, strict=True)
        place = ", ".join(f"{variable.label} = {value:.6g}" for variable, value in pairs)
        return table(f"Local fit at {place} (95% intervals)", rows)
