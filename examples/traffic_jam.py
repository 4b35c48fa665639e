"""A traffic jam on a ring road, traced round its fold by lifting from a nearby jam.

Each driver relaxes to the optimal velocity for the gap ahead (Bando and others, 1995). The coarse
variable is the amplitude of the longest wave in the gaps. Many arrangements of cars have one
amplitude, and few are near a jam. So the lift rescales a reference jam, as in Marschler, Sieber,
Berkemer, Kawamoto and Starke (2014), and ``renewed`` keeps that reference close to the branch.
"""

import pathlib

import attrs
import numba
import numpy as np

import eqfree as eq

CARS = 14
WAVE = np.exp(2j * np.pi * np.arange(CARS) / CARS)


@numba.njit(fastmath=True)
def accelerate(state, top_speed, safe_gap, agility, out):
    for car in range(CARS):
        wanted = top_speed * (1 - 2 / (np.exp(2 * (state[0, car] - safe_gap)) + 1))
        out[0, car] = state[1, (car + 1) % CARS] - state[1, car]
        out[1, car] = agility * (wanted - state[1, car])


@numba.njit(fastmath=True)
def drive(state, steps, dt, top_speed, safe_gap, agility):
    """Advance the gaps and speeds, (2, CARS), by the classical Runge-Kutta method."""
    slope, trial, total = np.empty_like(state), state.copy(), state.copy()
    for _ in range(steps):
        for weight, ahead in ((1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)):
            accelerate(trial, top_speed, safe_gap, agility, slope)
            for row in range(2):
                for car in range(CARS):
                    total[row, car] += weight * dt * slope[row, car]
                    if not ahead:
                        state[row, car] = total[row, car]
                    trial[row, car] = state[row, car] + ahead * dt * slope[row, car]
    return state


def one_wave():
    return np.array([WAVE.real, WAVE.real])


@attrs.frozen(kw_only=True)
class Traffic(eq.SteppedModel):
    """The mean gap is 1. Speeds are measured from that of a car at the safe gap."""

    top_speed: float = 1.212
    safe_gap: float = 1.6
    agility: float = 1.7
    dt: float = 0.5
    reference: np.ndarray = attrs.field(factory=one_wave, eq=False)

    variables = (eq.Variable("amplitude", bounds=(0, 1.2)),)

    def lift(self, x, t, rng):
        shape = self.reference - self.reference.mean(axis=1, keepdims=True)
        free_flow = [[1.0], [self.top_speed * np.tanh(1 - self.safe_gap)]]
        return free_flow + shape * x[0] / self.restrict(shape)[0]

    def advance(self, state, t, duration, rng):
        steps = round(duration / self.dt)
        return drive(state, steps, self.dt, self.top_speed, self.safe_gap, self.agility)

    def restrict(self, state):
        return [2 * abs(state[0] @ WAVE) / CARS]

    def renewed(self, x, rng):
        """Let the shape of the jam settle, while its size is held near x."""
        model = self
        for _ in range(4):
            state = model.advance(model.lift(np.maximum(x, 0.01), 0.0, rng), 0.0, 15.0, rng)
            model = attrs.evolve(model, reference=state)
        return model


if __name__ == "__main__":
    jams = eq.trace_branch(eq.Sampler(Traffic(), rng=1), 0.55, "top_speed", (1.2, 1.222), tol=0.02)
    print(jams)
    pathlib.Path("figures").mkdir(exist_ok=True)
    eq.plot(jams).savefig("figures/traffic_jam.png", dpi=150)
