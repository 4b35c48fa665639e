"""A model that eqfree finds by its entry point, under the name "logistic"."""

import attrs

import eqfree as eq


@attrs.frozen(kw_only=True)
class Logistic(eq.SDEModel):
    """Noisy logistic growth, with a stable root at the capacity."""

    capacity: float = 2.0
    dt: float = 0.01
    variables = (eq.Variable("population", bounds=(0, None)),)

    def drift(self, z, t):
        return (z[0] * (1 - z[0] / self.capacity),)

    def noise(self, z, t):
        return (0.1 * z[0],)
