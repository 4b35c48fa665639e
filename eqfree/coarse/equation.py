"""A fitted function, written out."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error

MOST_PRINTED_TERMS = 12
# Powers of x itself would cancel each other in a box that is this many half-widths from zero.
FAR_FROM_ZERO = 3


def equations(fit: Expansion, names: Sequence[str]) -> list[str]:
    """Write each output as a formula, or say what it is made of where that would be too long."""
    fit = fit.active()
    basis = fit.basis
    if basis.has_splines or len(basis) > MOST_PRINTED_TERMS:
        kind = "a spline" if basis.has_splines else "a sum"
        return [f"{kind} of {len(basis)} terms"] * fit.values.shape[1]
    axes = [_plain_axis(basis, axis, name) for axis, name in enumerate(names)]
    change = functools.reduce(
        np.multiply,
        (matrix[np.ix_(own, own)] for (matrix, _), own in zip(axes, basis.terms.T, strict=True)),
    )
    labels = [
        "".join(words[index] for (_, words), index in zip(axes, term, strict=True))
        for term in basis.terms
    ]
    values, errors = change @ fit.values, standard_error(change @ fit.deviations)
    return [_sum(*output, labels) for output in zip(values.T, errors.T, strict=True)]


def _plain_axis(basis: Hierarchy, axis: int, name: str) -> tuple[FloatArray, list[str]]:
    """Return the matrix from an axis's functions to powers or harmonics, and their names."""
    last = int(basis.terms[:, axis].max())
    centre, half = basis.centre[axis], basis.half[axis]
    matrix, words = np.eye(last + 1), [""]
    if basis.rings[axis]:
        for harmonic in range(1, last // 2 + 1):
            wavenumber = harmonic * math.pi / half
            cosine, sine = math.cos(wavenumber * centre), math.sin(wavenumber * centre)
            pair = slice(2 * harmonic - 1, 2 * harmonic + 1)
            matrix[pair, pair] = [[cosine, -sine], [sine, cosine]]
            angle = f"{wavenumber:.6g} {name}".removeprefix("1 ")
            words += [f" cos({angle})", f" sin({angle})"]
        return matrix, words
    origin = 0.0
    if abs(centre) > FAR_FROM_ZERO * half:
        origin = round(float(centre), -math.floor(math.log10(half)))
        name = f"({name} {'-' if origin > 0 else '+'} {abs(origin):.15g})"
    for degree in range(1, last + 1):
        box = [centre - half - origin, centre + half - origin]
        matrix[: degree + 1, degree] = Legendre.basis(degree, box).convert(kind=Polynomial).coef
        words.append(f" {name}" if degree == 1 else f" {name}^{degree}")
    return matrix, words


def _sum(values: FloatArray, errors: FloatArray, labels: Sequence[str]) -> str:
    """Write each coefficient two digits past its standard error, since large terms may cancel."""
    text = ""
    for value, error, label in zip(values, errors, labels, strict=True):
        digits = 6
        if value and error:
            digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 3
        number = float(f"{abs(value):.{min(max(digits, 1), 6)}g}")
        text += f" {'-' if value < 0 else '+'} {number:g}{label}"
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"
