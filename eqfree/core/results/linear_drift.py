"""A drift that is linear in its parameters."""

import attrs

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.text import table
from eqfree.core.variables import Variable


@attrs.frozen(kw_only=True, eq=False)
class LinearDrift:
    """The weights in dX = theta . f(t, X) dt + noise.

    Attributes
    ----------
    theta : (p,) Estimate
        Its interval includes the error of integrating between the recorded times.
    covariance : (p, p) array
        Of the sampling error alone.
    starts, residuals : (bursts,) arrays
        Each burst's start, and its displacement less the fitted drift's integral along it.
    """

    theta: Estimate
    covariance: FloatArray
    variables: tuple[Variable, ...]
    starts: FloatArray = attrs.field(metadata={"json": False}, repr=False)
    residuals: FloatArray = attrs.field(metadata={"json": False}, repr=False)
    provenance: Provenance | None = None

    def __str__(self) -> str:
        rows = [(f"theta[{index}]", self.theta[index]) for index in range(self.theta.shape[0])]
        title = f"Drift of {self.variables[0].label}, from {self.starts.size} bursts"
        return table(f"{title} (95% intervals)", rows)
