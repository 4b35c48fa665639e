"""The balance of a reaction network that is simulated by rebop.

Molecules arrive at the rate 100, and leave alone (0.5 n) or in pairs (0.0025 n (n - 1)). The
drift 100 - 0.5 n - 0.005 n (n - 1) is zero at n = 100.334.
"""

import attrs
import numpy as np
import rebop

import eqfree as eq


@attrs.frozen(kw_only=True)
class Dimers(eq.MicroModel):
    """rebop is exact, so ``dt`` only sets the grid of times that can be recorded."""

    inflow: float = 100.0
    dt: float = 0.01
    variables = (eq.Variable("n", bounds=(0, None)),)

    def build_engine(self):
        network = rebop.Gillespie()
        network.add_reaction(self.inflow, [], ["A"])
        network.add_reaction(0.5, ["A"], [])
        network.add_reaction(0.0025, ["A", "A"], [])
        return network

    def simulate(self, x, times, rng):
        steps = self.step_counts(times)
        start = {"A": int(x[0] + rng.random())}
        run = self.engine.run(start, times[-1] - times[0], int(steps[-1]), rng=rng)
        return np.asarray(run["A"])[steps]


if __name__ == "__main__":
    root = eq.find_root(eq.Sampler(Dimers(), rng=1), 80, tol=1.5)
    print(root)
