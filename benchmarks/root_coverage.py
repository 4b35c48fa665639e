"""Coverage and cost of find_root, untuned, over repeats.

Usage: python benchmarks/root_coverage.py [REPEATS] [CASE ...]
"""

import collections
import sys

import attrs
import numpy as np
from root_models import Bends, Brusselator, Ring, Saddle, Switch, Uncoupled
from scipy import optimize

import eqfree as eq


@attrs.frozen
class Case:
    """A search, with the true root and the coarse Jacobian and diffusion that set the limit."""

    model: eq.MicroModel
    x0: object
    tol: float
    root: object
    jacobian: object
    diffusion: object

    def limit(self):
        """Return the least micro time that any method which sees only x needs for this tol."""
        gain = np.linalg.inv(np.atleast_2d(self.jacobian))
        variance = np.diag(gain @ np.atleast_2d(self.diffusion) @ gain.T).max()
        return 1.96**2 * variance / self.tol**2


def rippled_root(eps=0.05, temperature=0.5):
    """Return where a particle in a ripple is as likely to hop one way as the other."""

    def imbalance(x):
        u = np.linspace(-2 * np.pi * eps, 2 * np.pi * eps, 2000)
        potential = (x + u) ** 4 / 4 - (x + u) ** 2 / 2 - np.cos(u / eps)
        return np.sign(u) @ np.exp(potential / temperature)

    return optimize.brentq(imbalance, 0.8, 1.2)


FIRST_SEED = 1000
RIPPLED_ROOT = rippled_root()
GOOD, BAD = eq.load_model("double-well"), eq.load_model("double-well", good_lift=False)
INDUCED, RIPPLED = eq.load_model("noise-induced-drift"), eq.load_model("two-scale-potential")
STABLE, UNSTABLE = (1.0880339, -2.5515, 0.095), (-0.2091488, 0.8688, 0.095)
SHIFT = np.roll(np.eye(10), 1, axis=1)
CASES = {
    "well stable": Case(GOOD, 0.9, 0.005, *STABLE),
    "well unstable": Case(GOOD, -0.05, 0.01, *UNSTABLE),
    "well stable, tight": Case(GOOD, 0.9, 0.0005, *STABLE),
    "well unstable, tight": Case(GOOD, -0.05, 0.001, *UNSTABLE),
    "well stable, bad lift, tight": Case(BAD, 0.9, 0.0005, *STABLE),
    "well stable, bad lift": Case(BAD, 0.9, 0.005, *STABLE),
    "well unstable, bad lift": Case(BAD, -0.05, 0.01, *UNSTABLE),
    "well, bad lift, fine dt": Case(attrs.evolve(BAD, dt=0.0002), -0.05, 0.01, *UNSTABLE),
    "well, bad lift, loose tol": Case(BAD, -0.05, 0.03, *UNSTABLE),
    "well, no common noise": Case(Uncoupled(inner=GOOD), 0.9, 0.005, *STABLE),
    "well, no common noise, bad": Case(Uncoupled(inner=BAD), -0.05, 0.01, *UNSTABLE),
    "induced stable": Case(INDUCED, 0.7, 0.05, 0.487, -0.5, 0.45),
    "induced unstable": Case(INDUCED, 0.1, 0.05, 0.0, 0.25, 0.2),
    "rippled stable": Case(RIPPLED, 0.8, 0.06, RIPPLED_ROOT, -0.38487, 0.19244),
    "rippled unstable": Case(RIPPLED, 0.2, 0.06, 0.0, 0.19244, 0.19244),
    "Lorenz": Case(eq.load_model("lorenz-well"), 0.8, 0.03, 1.0, -2.0, 0.123),
    "saddle": Case(
        Saddle(), [0.5, 0], 0.02, [0.3, -0.2], [[1, 0.5], [0.4, -1.5]], np.diag([0.095, 0.09])
    ),
    "spiral": Case(
        Brusselator(), [1.2, 2.2], 0.015, [1, 2.5], [[1.5, 1], [-2.5, -1]], 0.04 * np.eye(2)
    ),
    "ring of ten": Case(
        Ring(),
        np.linspace(0.2, 0.8, 10),
        0.01,
        0.5,
        -1.85 * np.eye(10) + 0.4 * SHIFT.T + 0.3 * SHIFT,
        0.09 * np.eye(10),
    ),
    "bends": Case(Bends(), 0.5, 0.01, 0.2, -2.2, 0.25),
    "switch": Case(Switch(), 1.1, 0.02, 1.0, 0.7, 0.16),
}


def study(case, repeats, black_box=False):
    """Return one row of the table. A run that is refused or ends elsewhere counts as a miss."""
    covered, costs, refusals, elsewhere = [], [], collections.Counter(), 0
    for seed in range(FIRST_SEED, FIRST_SEED + repeats):
        sampler = eq.Sampler(case.model, rng=seed, workers=1, black_box=black_box)
        try:
            root = eq.find_root(sampler, case.x0, tol=case.tol)
        except eq.EqfreeError as error:
            refusals[type(error).__name__] += 1
            covered.append(0.0)
            continue
        covered.append(root.x.covers(case.root).mean())
        costs.append(root.cost.micro_time / case.limit())
        elsewhere += np.abs(root.x.value - case.root).max() > 6 * case.tol
    median, high = np.percentile(costs or [np.nan], [50, 90])
    return (
        f"{np.mean(covered):8.3f} {median:6.3f} {high:6.3f} {elsewhere:9d}  {dict(refusals) or ''}"
    )


def main(cases):
    """Run each case by default, and as a black box unless its tolerance is too tight for one."""
    repeats = int(sys.argv[1]) if sys.argv[1:] else 200
    print(f"{'case':28} {'sampler':9} coverage   cost    90% elsewhere  refused")
    for name, case in cases.items():
        if not sys.argv[2:] or any(word in name for word in sys.argv[2:]):
            both = case.model.variance_reduction() and "tight" not in name
            for black_box in (False, True) if both else (False,):
                row = study(case, repeats, black_box)
                print(f"{name:28} {'black box' if black_box else 'default':9} {row}", flush=True)


if __name__ == "__main__":
    main(CASES)
