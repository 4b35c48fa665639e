"""What a field leaves open about its roots: how well each is known, and where one may hide."""

import itertools

import attrs
import numpy as np

from eqfree.coarse.field import CoarseField
from eqfree.coarse.region import MARGIN
from eqfree.coarse.zeros import find_zeros, zero_deviations
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.results.root import Root
from eqfree.drivers.field.box import Domain
from eqfree.drivers.field.design import Targets

# A drift that is this many standard errors from zero rules out a root.
CLEAR = 3.3
# A root's Jacobian must be known to this relative error, or its interval is not to be trusted.
JACOBIAN_ERROR = 0.33
# Near a root, Newton's step is within this share of the true distance, so no other root is there.
LINEAR = 0.6
# Points further than this many times a root's own uncertainty need their own evidence.
NEAR = 1.6
# The most that an error is asked to fall in one round where the need is only a guess.
MOST_CUT = 2.0
# Cells of the lattice that may hold a root are halved this often.
HALVINGS = 4
EDGE_SLACK = 0.01
MOST_CELLS = 4000
MOST_DOUBTS = 200


@attrs.frozen(eq=False)
class Census:
    """The roots in a box, where errors must still fall, and any doubt of the count, in words.

    ``doubtful_width`` (d,) is the half-width of the drift where that doubt is.
    """

    roots: list[Root]
    targets: Targets
    doubt: str
    doubtful_width: FloatArray


def take_census(field: CoarseField, domain: Domain, tol: FloatArray | None) -> Census:
    """Find the roots whose intervals reach into the domain, and check that there are no others.

    Without ``tol``, the aim is to narrow the widest interval, as a share of the box.
    """
    region, basis = field.region, field.drift_fit.basis
    aim = region.width if tol is None else tol
    slack = EDGE_SLACK * region.width if tol is None else tol
    cells, scores = _possible_zeros(field, domain)
    roots, widths, slopes, loose = [], [], [], []
    for x in find_zeros(field.drift_fit, region, MARGIN):
        # A zero just outside may be one on the edge. Further out, it is the basis's invention.
        if (np.abs(x - np.clip(x, region.low, region.high)) > slack).any():
            continue
        root = field.root_at(x)
        unexplained = ~_explains(field, root, cells, np.zeros_like(aim) if tol is None else tol)
        cells, scores = cells[unexplained], scores[unexplained]
        if not _touches(domain, root):
            continue
        roots.append(root)
        turns = np.linalg.inv(field.drift_fit.jacobian(x)) @ zero_deviations(field.drift_fit, x)[1]
        # The spectral radius of the entries' relative errors does not depend on units.
        looseness = np.abs(np.linalg.eigvals(standard_error(turns))).max() / JACOBIAN_ERROR
        slopes += [(row, min(looseness, MOST_CUT) ** 2) for row in basis.gradient(x).T]
        # The interval of a root that noise may have made says nothing of the bursts needed.
        ratio = (root.x.half_width / aim).max()
        widths.append((min(ratio, MOST_CUT) if looseness > 1 else ratio) ** 2)
        loose += [x] if looseness > 1 else []
    if tol is None:
        widths = list(np.divide(widths, max(widths, default=0.0) + np.finfo(float).tiny))
    picked = slice(None, None, len(cells) // MOST_DOUBTS + 1)
    # How far the error must fall is known only once the sign shows, so go in steps.
    cuts = np.clip(CLEAR / np.maximum(scores[picked], 1e-3), 1.1, MOST_CUT)
    wanted = [
        *zip((basis(root.x.value) for root in roots), widths, strict=True),
        *zip(basis(cells[picked]), cuts**2, strict=True),
        *slopes,
    ]
    functions = np.reshape([function for function, _ in wanted], (-1, len(basis)))
    targets = Targets(functions, np.array([square for _, square in wanted]))
    doubt, width = "", np.full(domain.dimension, np.inf)
    if places := [*loose, *cells[np.argsort(scores)[:1]]]:
        width = field.quantile * field.drift_fit.with_error(places[0][None])[1][0]
        doubt = (
            f"The drift near ({', '.join(f'{value:.4g}' for value in places[0])}) is still too "
            "flat to tell how many roots lie there. At a bifurcation, or if a quantity is "
            "conserved, it will stay so."
        )
    return Census(roots, targets, doubt, width)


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


def _explains(field: CoarseField, root: Root, points: FloatArray, tol: FloatArray) -> BoolArray:
    """Say which points lie so near a root, with so straight a drift, that they hide no other."""
    region = field.region
    centre = (region.low + region.high) / 2
    offsets = region.wrapped(points - root.x.value + centre) - centre
    gain = np.linalg.inv(field.drift_fit.jacobian(root.x.value))
    steps = field.drift_fit(points) @ gain.T
    miss, distance = (
        np.linalg.norm(part / region.width, axis=1) for part in (steps - offsets, offsets)
    )
    # Each drift may be off by CLEAR errors at once, which reaches past the root's own error.
    errors = field.drift_fit.with_error(root.x.value[None])[1][0]
    reach = NEAR * np.maximum(tol, CLEAR * np.abs(gain) @ errors)
    return (miss <= LINEAR * distance + 1e-9) & (np.abs(offsets) <= reach).all(axis=1)


def _touches(domain: Domain, root: Root) -> bool:
    """Say whether a root's interval reaches a point of the box that can be lifted."""
    low, high = root.x.low, root.x.high
    if ((high < domain.box.low) | (low > domain.box.high)).any():
        return False
    corners = np.array([root.x.value, *itertools.product(*zip(low, high, strict=True))])
    return bool(domain.sampler.can_lift(np.clip(corners, domain.box.low, domain.box.high)).any())
