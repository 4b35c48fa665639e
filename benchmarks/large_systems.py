"""Accuracy, coverage and cost of find_root and trace_branch with many coarse variables.

Usage: python benchmarks/large_systems.py mesh | events
       python benchmarks/large_systems.py coverage | noisy-events [REPEATS] [CASE ...]
"""

import sys

import numpy as np
from large_models import CompiledChain, Conveyor, Crowd, Hopping, NoisyBratu, WellChain

import eqfree as eq
from eqfree_models import bratu, fitzhugh_nagumo

# A model, a start and a tolerance.
CASES = {
    "wells-poor-lift": (WellChain(lifted=0.0), np.ones(30), 0.01),
    "wells-unstable": (WellChain(c=0.03, coupling=50.0, dt=0.002, lifted=0.0), np.zeros(30), 0.02),
    "wells-strong-noise": (WellChain(sigma=0.3), np.ones(30), 0.02),
    "wells-300": (WellChain(size=300), np.ones(300), 0.02),
    "noisy-bratu": (NoisyBratu(), np.zeros(24), 0.03),
    "counts": (Hopping(), np.full(24, 300.0), 4.0),
    "twins": (CompiledChain(), np.ones(24), 0.001),
    "network": (Conveyor(), np.full(24, 80.0), 0.2),
}
# A model, its start, the parameter and its bounds, and the one event there. The Hopf point is where
# an Euler step's multiplier has modulus 1.
EVENTS = {
    "fold": (Crowd(c=0.2, sigma=0.1), -0.9, "c", (0.2, 0.6), 2 / 27**0.5),
    "hopf": (
        Crowd(gain=-0.4, turn=2.0),
        0.0,
        "gain",
        (-0.5, 0.5),
        ((1 - 0.04**2) ** 0.5 - 1) / 0.02,
    ),
    "branch": (Crowd(gain=-0.4, sigma=0.02), 0.0, "gain", (-0.5, 0.5), 0.0),
}


def mesh():
    print("model     unknowns  burst   Newton steps  bursts per step  bursts in all")
    runs = [(bratu.Bratu(points=n), np.zeros(n)) for n in (50, 200, 800, 3200)]
    for cells in (100, 200, 400):
        model = fitzhugh_nagumo.FitzHughNagumo(cells=cells)
        runs.append((model, model.front()))
    for model, start in runs:
        root = eq.find_root(eq.Sampler(model, rng=0), start, tol=1e-6)
        # The first entry holds the scan of time scales, and the last the rates.
        steps = np.diff([step.bursts for step in root.history[:-1]])
        print(
            f"{type(model).__name__[:8]:9} {start.size:8}  {root.scales.burst:<7.3g} "
            f"{steps.size + 1:12}  {steps.mean():15.1f}  {root.cost.bursts:13}"
        )


def events():
    front = fitzhugh_nagumo.FitzHughNagumo()
    known = {"hopf": fitzhugh_nagumo.LATTICE_HOPF, "fold": fitzhugh_nagumo.LATTICE_FOLD}
    for model, start, parameter, bounds, truths in [
        (bratu.Bratu(), np.zeros(200), "heating", (1, 4), {"fold": bratu.LIMIT_FOLD}),
        (front, front.front(), "eps", (0.01, 1), known),
    ]:
        branch = eq.trace_branch(eq.Sampler(model, rng=0), start, parameter, bounds, tol=1e-3)
        print(branch)
        for event in branch.events:
            truth = truths.get(event.kind, np.nan)
            print(f"  {event.kind}: {abs(event.parameter.value / truth - 1):.3%} from {truth}")


def coverage(repeats="20", *names):
    print("case                runs  failed  x covered  error/stderr  rates covered  bursts")
    for name in names or CASES:
        model, start, tol = CASES[name]
        rows = []
        for seed in range(int(repeats)):
            try:
                root = eq.find_root(eq.Sampler(model, rng=seed), start, tol=tol)
            except eq.EqfreeError as error:
                print(f"  seed {seed}: {error}")
                continue
            x, rates = model.exact(root.x.value)
            scores = np.mean(np.square((root.x.value - x) / root.x.stderr))
            covered = root.rates.covers(rates[: root.rates.shape[0]]).mean()
            rows.append([root.x.covers(x).mean(), scores, covered, root.cost.bursts])
        x_covered, scores, covered, bursts = np.mean(rows, axis=0)
        print(
            f"{name:19} {len(rows):4}  {int(repeats) - len(rows):6}  {x_covered:9.3f}  "
            f"{scores**0.5:12.2f}  {covered:13.3f}  {bursts:6.0f}",
            flush=True,
        )


def noisy_events(repeats="10", *kinds):
    print("event   runs  found alone  covered  half-width  median bursts  most")
    for kind in kinds or EVENTS:
        model, start, parameter, bounds, truth = EVENTS[kind]
        found, bursts = [], []
        for seed in range(int(repeats)):
            sampler = eq.Sampler(model, rng=seed)
            try:
                branch = eq.trace_branch(sampler, np.full(24, start), parameter, bounds, tol=0.03)
                if [event.kind for event in branch.events] == [kind]:
                    found.append(branch.events[0].parameter)
                else:
                    print(f"  seed {seed}: {branch}")
            except eq.EqfreeError as error:
                print(f"  seed {seed}: {error}")
            bursts.append(sampler.cost.bursts)
        covered = sum(bool(place.covers(truth)) for place in found)
        print(
            f"{kind:7} {repeats:>4}  {len(found):11}  {covered:7}  "
            f"{np.mean([place.half_width for place in found]):10.4f}  {np.median(bursts):13.0f}  "
            f"{max(bursts)}",
            flush=True,
        )


if __name__ == "__main__":
    studies = {"mesh": mesh, "events": events, "coverage": coverage, "noisy-events": noisy_events}
    studies[sys.argv[1]](*sys.argv[2:])
