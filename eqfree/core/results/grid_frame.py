"""Tables of estimates that lie on a grid."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas


def grid_frame(
    estimate: Estimate, axes: Mapping[str, FloatArray], variables: Sequence[Variable]
) -> "pandas.DataFrame":
    """Tabulate an estimate with the named axes and then one of variables, a row per entry."""
    import pandas

    levels: list[Any] = [*axes.values(), [variable.name for variable in variables]]
    index = pandas.MultiIndex.from_product(levels, names=[*axes, "variable"])
    columns = {name: part.ravel() for name, part in attrs.asdict(estimate).items()}
    return pandas.DataFrame(columns, index=index)
