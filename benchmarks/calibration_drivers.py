"""The calibration table's questions to the drivers."""

import functools
import math
import re

import attrs
import branch_coverage
import numpy as np
import projective
from calibration_models import FIELD_SUBJECTS, SUBJECTS
from calibration_scores import Cell, misses
from calibration_truths import roots_in

import eqfree as eq
from eqfree.theory.periodic_fou import periodic_mean

FOU = eq.load_model("periodic-fou")
ENZYME = eq.load_model("michaelis-menten", good_lift=False)
BRATU = eq.load_model("bratu", points=50)
FRONT = eq.load_model("fitzhugh-nagumo")
# The rows that are run a second time, with no noise cancelled.
BLACK_BOX = {
    "find_root": "bad lift|induced|two-|schloegl|stiff|dying|cliff",
    "find_roots": "bad lift|two-scale",
    "map_field": "bad lift|induced|two-|schloegl|stiff|cliff",
    "estimate_local": "bad lift|induced|two-|schloegl|stiff|cliff",
}
_roots = {}


def true_roots(subject):
    if id(subject) not in _roots:
        roots = roots_in(subject.drift, subject.bounds)
        can_lift = eq.Sampler(subject.model).can_lift(roots)
        _roots[id(subject)] = roots[can_lift]
    return _roots[id(subject)]


def score_root(subject, root):
    """Compare with the nearest true root."""
    roots = true_roots(subject)
    truth = roots[np.abs(roots - root.x.value).max(axis=1).argmin()]
    return misses(root.x, truth), misses(root.diffusion, subject.diffusion(truth[None]))


def find_root(subject, sampler):
    root = eq.find_root(sampler, subject.point, tol=subject.root_tol / 2)
    yield from zip(("x", "diffusion"), score_root(subject, root), strict=True)


def find_roots(subject, sampler):
    roots = eq.find_roots(sampler, subject.bounds, tol=subject.root_tol)
    yield "count", np.array([0 if len(roots) == len(true_roots(subject)) else np.inf])
    if roots:
        yield "x", np.concatenate([score_root(subject, root)[0] for root in roots])


def map_field(subject, sampler):
    profile = eq.map_field(sampler, subject.bounds, tol=subject.drift_tol).profile
    yield "drift", misses(profile.drift, subject.drift(profile.x))
    yield "diffusion", misses(profile.diffusion, subject.diffusion(profile.x))


def score_local(subject, fit):
    yield "drift", misses(fit.drift, subject.drift(fit.x))
    yield "diffusion", misses(fit.diffusion, subject.diffusion(fit.x[None]))


def estimate_local(subject, sampler):
    fit = eq.estimate_local(sampler, subject.point, tol=subject.drift_tol / 4)
    yield from score_local(subject, fit)


def forced_drift(sampler):
    fit = eq.estimate_local(sampler, 0.5, tol=0.1)
    yield "drift", misses(fit.drift, FOU.mu[0] + math.sqrt(2) * FOU.mu[1] - FOU.alpha * 0.5)


def enzyme_drift(sampler):
    """The complex lags the substrate, which changes the drift at first order in eps."""
    truth = ENZYME.limit_drift(1.0) * (1 - ENZYME.eps * 1.5 / 2**3)
    yield "drift", misses(eq.estimate_local(sampler, 1.0, tol=1e-3).drift, truth)


def integrate(subject, sampler):
    times = np.linspace(0, 2, 9)
    path = eq.integrate_projective(sampler, subject.point, times, tol=4 * subject.root_tol)
    truth = projective.flow(lambda t, x: subject.drift(x), subject.point, times)
    yield "x", misses(path.x[1:], truth[1:])


def enzyme_path(sampler):
    times = np.linspace(0, 6, 61)
    direct = eq.Sampler(ENZYME).with_params(good_lift=True).sample(1.0, times, 1).paths[0]
    yield "x", misses(eq.integrate_projective(sampler, 1.0, times, tol=1e-3).x[1:], direct[1:])


def trace(case, sampler):
    events = eq.trace_branch(sampler, case.x0, case.parameter, case.bounds, tol=case.tol).events
    kinds = sorted(event.kind for event in events)
    is_right = kinds == sorted(kind for kind, _ in case.events)
    yield "count", np.array([0 if is_right else np.inf])
    if is_right and events:
        errors = [
            min(misses(event.parameter, truth) for event in events if event.kind == kind)
            for kind, truth in case.events
        ]
        yield "events", np.concatenate(errors)


def orbit(sampler):
    found = eq.find_orbit(sampler, 0.0, period=FOU.period, tol=0.02)
    yield "x", misses(found.x, periodic_mean(0.0, mu=FOU.mu, alpha=FOU.alpha, period=FOU.period))
    yield "multiplier", misses(found.multipliers, math.exp(-FOU.alpha * FOU.period))


def large_root(start, sampler):
    """With no noise, a long direct run settles on the stable root."""
    root = eq.find_root(sampler, start, tol=1e-4)
    settled = eq.Sampler(sampler.model).sample(root.x.value, [0, 1e6 * sampler.model.dt / 4], 1)
    yield "x", misses(root.x, settled.paths[0, -1])


def check(point, sampler):
    yield "passed", np.array([0 if eq.check_model(sampler, point).ok else 1.5])


def plain_cells():
    for method, ask, subjects in [
        ("find_root", find_root, SUBJECTS),
        ("find_roots", find_roots, SUBJECTS | FIELD_SUBJECTS),
        ("map_field", map_field, SUBJECTS | FIELD_SUBJECTS),
        ("estimate_local", estimate_local, SUBJECTS),
        ("integrate_projective", integrate, SUBJECTS),
    ]:
        for name, subject in subjects.items():
            yield Cell(method, name, subject.model, functools.partial(ask, subject))
    for name, model, start in [
        ("bratu", BRATU, np.zeros(BRATU.points)),
        ("fitzhugh-nagumo", FRONT, FRONT.front()),
    ]:
        yield Cell("find_root", name, model, functools.partial(large_root, start))
    yield Cell("estimate_local", "periodic-fou", FOU, forced_drift)
    yield Cell("estimate_local", "michaelis-menten", ENZYME, enzyme_drift)
    yield Cell("integrate_projective", "michaelis-menten", ENZYME, enzyme_path)
    for name, case in branch_coverage.CASES.items():
        if type(case.model).__module__.startswith("eqfree_models"):
            yield Cell("trace_branch", name, case.model, functools.partial(trace, case))
    yield Cell("find_orbit", "periodic-fou", FOU, orbit)
    for name, subject in SUBJECTS.items():
        yield Cell("check_model", name, subject.model, functools.partial(check, subject.point))


def cells():
    for cell in plain_cells():
        yield cell
        if re.search(BLACK_BOX.get(cell.method, "^$"), cell.name):
            yield attrs.evolve(cell, name=f"{cell.name}, black box", black_box=True)
