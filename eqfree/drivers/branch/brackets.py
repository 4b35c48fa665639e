"""Between which stations a bifurcation lies."""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch.station import Station

# Standard errors that make a sign. A branch has dozens of points, and one wrong sign is two events.
SIGNIFICANT = 3.5


@attrs.frozen
class Bracket:
    """An event lies between the stations with these indices."""

    kind: str
    before: int
    after: int


def sure_sign(value: ArrayLike, stderr: ArrayLike) -> int:
    return int(np.sign(value) * (np.abs(value) > SIGNIFICANT * np.asarray(stderr)))


def spectral_tests(eigenvalues: NDArray[np.complex128]) -> FloatArray:
    """Return two continuous functions of (..., r) leading eigenvalues, as (..., 2).

    The first changes sign where an eigenvalue passes zero. The second does where the sum of two
    does: at a Hopf point, or at a neutral saddle, which is no bifurcation.
    """
    first, second = np.triu_indices(eigenvalues.shape[-1], 1)
    sums = eigenvalues[..., first] + eigenvalues[..., second]
    # Complex entries come in conjugate pairs, and so leave the parity alone.
    tests = [
        (-1.0) ** (values.real > 0).sum(axis=-1) * np.abs(values).min(axis=-1)
        for values in (eigenvalues, sums if first.size else -np.ones_like(eigenvalues))
    ]
    return np.stack(tests, axis=-1)


def find_brackets(stations: Sequence[Station], closed: bool = False) -> list[Bracket]:
    """List the changes of sign between stations at which the signs are significant.

    At a fold the branch turns back and an eigenvalue passes zero. One without the other marks a
    branch point: a pitchfork that is met from the side turns back and keeps its stability.
    """
    brackets = []
    sure = [i for i, station in enumerate(stations) if station.heading and station.determinant]
    for before, after in itertools.pairwise(sure + sure[:closed]):
        turns = stations[before].heading != stations[after].heading
        passes = stations[before].determinant != stations[after].determinant
        if turns or passes:
            brackets.append(Bracket("fold" if turns and passes else "branch", before, after))
    sure = [i for i, station in enumerate(stations) if station.pairs]
    for before, after in itertools.pairwise(sure + sure[:closed]):
        if stations[before].pairs != stations[after].pairs:
            brackets.append(Bracket("hopf", before, after))
    return sorted(brackets, key=lambda bracket: bracket.before)
