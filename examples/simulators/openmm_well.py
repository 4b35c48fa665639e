"""The three stationary points of a particle in a tilted double well, simulated by OpenMM.

U = 5 (x^2 - 1)^2 + 1.5 x kJ/mol. They are the zeros of U', at -1.036, 0.075 and 0.960 nm.
"""

import attrs
import numpy as np
import openmm

import eqfree as eq

BOLTZMANN = 0.0083144626  # kJ/mol/K


@attrs.frozen(kw_only=True)
class OpenMMWell(eq.SteppedModel):
    """Langevin dynamics, in nm, ps and daltons. The velocity is the fast variable."""

    temperature: float = 300.0
    friction: float = 20.0
    mass: float = 12.0
    dt: float = 0.01
    variables = (eq.Variable("x", unit="nm"),)

    def build_engine(self):
        system = openmm.System()
        system.addParticle(self.mass)
        force = openmm.CustomExternalForce("5 * (x^2 - 1)^2 + 1.5 * x")
        force.addParticle(0)
        system.addForce(force)
        integrator = openmm.LangevinMiddleIntegrator(self.temperature, self.friction, self.dt)
        return openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))

    def lift(self, x, t, rng):
        context = self.engine
        # A new seed takes effect only when the context is initialised.
        context.getIntegrator().setRandomNumberSeed(eq.plain_seed(rng))
        context.reinitialize()
        context.setTime(t)
        context.setPositions([openmm.Vec3(x[0], 0, 0)])
        speed = np.sqrt(BOLTZMANN * self.temperature / self.mass)
        context.setVelocities([openmm.Vec3(*rng.normal(0, speed, 3))])
        return context

    def advance(self, context, t, duration, rng):
        context.getIntegrator().step(round(duration / self.dt))
        return context

    def restrict(self, context):
        return context.getState(getPositions=True).getPositions()[0].x


if __name__ == "__main__":
    sampler = eq.Sampler(OpenMMWell(), rng=1)
    roots = [eq.find_root(sampler, start, tol=0.08) for start in (-0.9, 0.0, 0.9)]
    print(*roots, sep="\n")
