"""Estimates from a subsampled path."""

import attrs

from eqfree.core.estimate import Estimate
from eqfree.core.text import table
from eqfree.core.variables import Variable


@attrs.frozen(eq=False)
class SubsampledQV:
    """The quadratic variation per unit time at ``lag``, as ``diffusion``.

    Its interval includes that lag's bias.
    """

    diffusion: Estimate
    lag: float
    variables: tuple[Variable, ...]

    def __str__(self) -> str:
        rows = [("diffusion", self.diffusion), ("lag", f"{self.lag:.4g}")]
        return table(f"Subsampled quadratic variation of {self.variables[0].label}", rows)


@attrs.frozen(eq=False)
class SubsampledDrift:
    """The weight of each basis function at ``lag``, as ``coefficients``.

    The intervals include that lag's bias.
    """

    coefficients: Estimate
    lag: float
    variables: tuple[Variable, ...]

    def __str__(self) -> str:
        count = self.coefficients.shape[0]
        rows = [(f"basis[{index}]", str(self.coefficients[index])) for index in range(count)]
        title = f"Subsampled maximum-likelihood drift of {self.variables[0].label}"
        return table(title, [*rows, ("lag", f"{self.lag:.4g}")])
