"""Estimates and profile-likelihood intervals from scans of the likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from eqfree.coarse.forcing_region import Region
from eqfree.core.arrays import FloatArray
from eqfree.estimators.periodic_fou.design import DAMPINGS
from eqfree.estimators.periodic_fou.likelihood import Surface
from eqfree.estimators.periodic_fou.search import (
    FINE_GRID,
    REACH,
    Scan,
    extent,
    refine,
    scan,
    spread,
)

# The mean and the slope are fitted to one record, which biases the likelihood ratio upwards, so
# its threshold is set a little above the textbook's 0.975.
LEVEL = 0.98
# In three places the ratio is not chi-square. Each constant is the share by which its simulated
# 95% point is higher there, and the place where half of that excess is left.
# Near a unit root it follows Dickey and Fuller's law; the first is without a trend.
UNIT_ROOT_EXCESS, UNIT_ROOT_RELAXATIONS = (1.0, 1.9), 3.0
# With coarse sampling, H and z can stand in for each other, until about N / 2000 > z^4.
COARSE_EXCESS, COARSE_STEPS = 0.6, 2000
# Very rough noise is correlated with a stationary start, which the likelihood takes as given.
ROUGH_EXCESS, ROUGH_HURST = 0.5, 0.1
# A region's outline is sampled more closely at its ends, where it turns.
OUTLINE = (1 - np.cos(np.linspace(0, np.pi, 13))) / 2


class Peak(NamedTuple):
    """The maximum of the likelihood."""

    surface: Surface
    logit: float
    damping: float
    deviance: float
    weights: FloatArray
    sigma: float


class Widening(NamedTuple):
    """Factors on the variances of the dynamics and of sigma, for noise that is not Gaussian."""

    dynamics: float
    sigma: float


class Profile(NamedTuple):
    """The confidence region of the drift, and the intervals of H and sigma."""

    region: Region
    hurst: tuple[float, float]
    sigma: tuple[float, float]


def _vertex(places: FloatArray, values: FloatArray) -> float:
    """Return the place of the least value, refined by a parabola."""
    best = int(values.argmin())
    if not 0 < best < values.size - 1:
        return float(places[best])
    before, middle, after = values[best - 1 : best + 2]
    shift = (before - after) / (2 * (before - 2 * middle + after))
    return float(places[best] + shift * (places[best + 1] - places[best - 1]) / 2)


def _fine_logits(found: Scan) -> FloatArray:
    return spread((found.logits[0], found.logits[-1]), FINE_GRID)


def find_peak(scans: list[Scan]) -> Peak:
    best = min(scans, key=lambda found: found.least)
    surface = best.surface
    logit = np.array([_vertex(_fine_logits(best), refine(best.deviance.min(axis=1)))])
    row = scan(surface, logit, best.dampings(best.least + REACH), REACH)
    z = np.array([[_vertex(row.z[0], row.deviance[0])]])
    deviance, triangles = surface.solve(logit, z)
    triangle, design = triangles[0, 0], surface.problem.design
    weights = design.scale * np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])
    freedom = design.record.steps - design.record.gaps.size - design.size - 1
    sigma = abs(triangle[-1, -1]) / np.sqrt(freedom) * surface.sigma_unit(logit, z).item()
    return Peak(surface, logit.item(), z.item(), deviance.item(), weights, sigma)


def _ceiling(peak: Peak, widening: Widening, logits: FloatArray, z: FloatArray) -> FloatArray:
    """Return the deviance up to which each of the (r, c) points is in the 95% region."""
    problem = peak.surface.problem
    record = problem.design.record
    freedom = record.steps - record.gaps.size - problem.design.size - 3
    ratio = problem.count * np.log1p(stdtrit(freedom, LEVEL) ** 2 / freedom)
    excess = UNIT_ROOT_EXCESS[record.trend] / (1 + np.abs(z) * record.steps / UNIT_ROOT_RELAXATIONS)
    if problem.hurst is None:
        # The excess fades at the end of the range of z, where the plain ratio decides on refusal.
        coarse = z**4 / (z**4 + record.steps / COARSE_STEPS) * (1 - (z / DAMPINGS.high) ** 4)
        rough = 1 / (1 + (expit(logits)[:, None] / ROUGH_HURST) ** 4)
        excess = excess + np.maximum(COARSE_EXCESS * coarse, ROUGH_EXCESS * rough * (z < 1))
    return peak.deviance + ratio * widening.dynamics * (1 + excess)


def _outline(found: Scan, peak: Peak, widening: Widening) -> tuple[FloatArray, FloatArray] | None:
    """Return (r,) logits and (r, c) values of z that fill a mode's part of the region."""
    excess = refine((found.deviance - _ceiling(peak, widening, found.logits, found.z)).min(axis=1))
    inside = _fine_logits(found)[excess <= 0]
    if not inside.size:
        return None
    logits = spread((inside[0], inside[-1]), OUTLINE)
    rows = scan(found.surface, logits, found.dampings(peak.deviance + REACH), REACH)
    excess = rows.deviance - _ceiling(peak, widening, logits, rows.z)
    low, high = extent(rows.z, excess <= np.maximum(excess.min(axis=1, keepdims=True), 0))
    return logits, low + (high - low) * OUTLINE


def profile(scans: list[Scan], peak: Peak, widening: Widening) -> Profile:
    """Collect the parameters that the likelihood ratio does not reject."""
    problem = peak.surface.problem
    design, count = problem.design, problem.count
    slices, hursts, sigmas = [], [], []
    for found in scans:
        if (outline := _outline(found, peak, widening)) is None:
            continue
        logits, z = outline
        deviance, triangles = found.surface.solve(logits, z)
        slack = _ceiling(peak, widening, logits, z) - deviance
        # The outline is interpolated, so its edge may lie a little outside.
        inside = slack >= min(slack.max(), 0) - 0.5
        unit = found.surface.sigma_unit(logits, z)[inside]
        slack, triangles = np.maximum(slack[inside], 0), triangles[inside]
        squares = triangles[:, -1, -1] ** 2
        if problem.sigma is None:
            radii = np.sqrt(squares * np.expm1(slack / count))
        else:
            radii = np.sqrt(slack) * problem.sigma / unit
        inverse = design.scale * np.linalg.inv(triangles[:, :-1, :-1])
        centres = (inverse @ triangles[:, :-1, -1:])[..., 0]
        slices.append((z[inside] / design.record.dt, centres, inverse * radii[:, None, None]))
        hursts.append(expit(logits[inside.any(axis=1)]))
        # The roots of r - 1 - log r = t^2 / 2, for the ratio r of fitted to true variance.
        t = np.sqrt(2 * slack / count * widening.sigma / widening.dynamics) * [[-1], [1]]
        sigmas.append(unit * np.sqrt(squares / count * np.exp(t**2 / 6 - t - t**3 / 36)))
    region = Region(*map(np.concatenate, zip(*slices, strict=True)))
    hurst, sigma = np.concatenate(hursts), np.hstack(sigmas)
    return Profile(region, (hurst.min(), hurst.max()), (sigma.min(), sigma.max()))
