"""Models whose bifurcation diagrams are known."""

import attrs

import eqfree as eq


@attrs.frozen(kw_only=True)
class Brusselator(eq.ReactionNetwork):
    """Propensities are plain powers of the counts, so the drift has its Hopf point at b = 2."""

    b: float = 1.5
    size: float = 200.0

    stoichiometry = ((1, 0), (-1, 1), (1, -1), (-1, 0))
    variables = (eq.Variable("u", bounds=(0, None)), eq.Variable("v", bounds=(0, None)))

    def lift(self, x, t, rng):
        u, v = self.size * x[0], self.size * x[1]
        return self.round_at_random(u, rng), self.round_at_random(v, rng)

    def propensities(self, n, t):
        return self.size, self.b * n[0], (n[0] / self.size) ** 2 * n[1], n[0]

    def restrict(self, z):
        return z[0] / self.size, z[1] / self.size
