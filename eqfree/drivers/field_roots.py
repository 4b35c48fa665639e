"""What a fitted field leaves open about its roots: how well each is known, and where one may hide."""

import itertools

import attrs
import numpy as np

from eqfree.coarse.field import CoarseField
from eqfree.coarse.region import MARGIN
from eqfree.coarse.zeros import find_zeros, zero_deviations
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.results.root import Root
from eqfree.drivers.field_box import Domain
from eqfree.drivers.field_design import Targets

# A drift that is this many standard errors from zero rules out a root.
CLEAR = 3.3
# A root's Jacobian must be known to this relative error, or its interval is not to be trusted.
JACOBIAN_ERROR = 0.12
# Near a root, Newton's step is within this share of the true distance, so no other root is there.
LINEAR = 0.6
# Cells of the lattice that may hold a root are halved this often.
HALVINGS = 4
MOST_CELLS = 4000
MOST_DOUBTS = 200


@attrs.frozen(eq=False)
class Census:
    """The roots in a box, where errors must still fall, and any doubt of the count, in words."""

    roots: list[Root]
    targets: Targets
    doubt: str


def take_census(field: CoarseField, domain: Domain, tol: FloatArray | None) -> Census:
    """Find the roots whose intervals reach into the domain, and check that there are no others.

    Without ``tol``, the aim is to narrow the widest interval, as a share of the box.
    """
    region, width = field.region, field.region.width
    roots, places, squares, doubts, excesses = [], [], [], [], []
    cells, sizes = _possible_zeros(field, domain)
    for x in find_zeros(field.drift_fit, region, MARGIN):
        root = field.root_at(x)
        jacobian = root.jacobian.value
        turns = np.linalg.solve(jacobian, zero_deviations(field.drift_fit, x)[1])
        looseness = (
            np.linalg.norm(standard_error(turns) * width / width[:, None], 2) / JACOBIAN_ERROR
        )
        if looseness <= 1:
            open_still = ~_is_near(field, cells, x, jacobian)
            cells, sizes = cells[open_still], sizes[open_still]
        if _touches(domain, root):
            roots.append(root)
            places.append(np.clip(x, region.low, region.high))
            squares.append((root.x.half_width / (width if tol is None else tol)).max() ** 2)
            if looseness > 1:
                # A slope is fixed by the points on either side.
                reach, loose = np.diag(width) / 10, x
                doubts += list(np.clip([*(x + reach), *(x - reach)], region.low, region.high))
                excesses += [min(looseness**2, 4.0)] * 2 * x.size
    picked = slice(None, None, len(cells) // MOST_DOUBTS + 1)
    # How far the error must fall is known only once the sign shows, so go in steps.
    needed = np.clip(CLEAR / np.maximum(sizes[picked], 1e-3), 1.2, 2.0) ** 2
    if tol is None and squares:
        squares = list(np.divide(squares, max(squares) + np.finfo(float).tiny))
    points = np.array([*places, *doubts, *cells[picked]]).reshape(-1, width.size)
    targets = Targets(points, np.array([*squares, *excesses, *needed]))
    if len(points) == len(roots):
        return Census(roots, targets, "")
    place = ", ".join(f"{value:.4g}" for value in (cells[sizes.argmin()] if len(cells) else loose))
    doubt = (
        f"The drift is too flat near ({place}) to tell how many roots lie there, as at a "
        "bifurcation or where a quantity is conserved."
    )
    return Census(roots, targets, doubt)


def _possible_zeros(field: CoarseField, domain: Domain) -> tuple[FloatArray, FloatArray]:
    """Return (n, d) points where no drift is clearly non-zero, and each one's largest score."""
    fit, cells, spacing = field.drift_fit, domain.points, domain.spacing
    corners = np.array(list(itertools.product((-0.25, 0.25), repeat=domain.dimension)))
    for halving in range(HALVINGS + 1):
        value, error = fit.with_error(cells)
        swing = np.abs(fit.active().jacobian(cells)) @ spacing / 2
        possible = (np.abs(value) <= CLEAR * error + swing).all(axis=1)
        if halving == HALVINGS or possible.sum() * len(corners) > MOST_CELLS:
            break
        cells = (cells[possible, None] + corners * spacing).reshape(-1, domain.dimension)
        cells, spacing = np.clip(cells, domain.box.low, domain.box.high), spacing / 2
    scores = (np.abs(value) / np.maximum(error, np.finfo(float).tiny ** 0.5)).max(axis=1)
    possible &= (scores <= CLEAR) & domain.sampler.can_lift(cells)
    return cells[possible], scores[possible]


def _is_near(
    field: CoarseField, points: FloatArray, x: FloatArray, jacobian: FloatArray
) -> BoolArray:
    """Say where the drift is so nearly linear about the root ``x`` that it has no other zero."""
    region = field.region
    centre = (region.low + region.high) / 2
    offsets = region.wrapped(points - x + centre) - centre
    steps = np.linalg.solve(jacobian, field.drift_fit(points).T).T
    miss, distance = (
        np.linalg.norm(part / region.width, axis=1) for part in (steps - offsets, offsets)
    )
    return miss <= LINEAR * distance + 1e-9


def _touches(domain: Domain, root: Root) -> bool:
    """Say whether a root's interval reaches a point of the box that can be lifted."""
    low, high = root.x.low, root.x.high
    if ((high < domain.box.low) | (low > domain.box.high)).any():
        return False
    corners = np.array([root.x.value, *itertools.product(*zip(low, high, strict=True))])
    return bool(domain.sampler.can_lift(np.clip(corners, domain.box.low, domain.box.high)).any())
