"""check_model passes sound models, and names what is wrong with broken ones."""

import json
import math

import attrs
import numpy as np
import pytest

import eqfree as eq
from eqfree.cli.main import main
from eqfree_models.two_scale_potential import TwoScalePotential


@attrs.frozen(kw_only=True)
class Euler(eq.SteppedModel):
    """dx = -x dt + noise dW."""

    dt: float = 0.02
    noise: float = 0.3

    def lift(self, x, t, rng):
        return x[0]

    def advance(self, x, t, duration, rng):
        for kick in rng.normal(size=round(duration / self.dt)).tolist():
            x += -x * self.dt + self.noise * math.sqrt(self.dt) * kick
        return x

    def restrict(self, x):
        return x


@attrs.frozen(kw_only=True)
class Broken(Euler):
    fault: str

    def simulate(self, x, times, rng):
        seeds = {"unseeded": None, "fixed seed": 0, "few seeds": rng.integers(20)}
        if self.fault in seeds:
            rng = np.random.default_rng(seeds[self.fault])
        starts = {"offset": x + 0.1, "scaled": 1 + 1.5 * (x - 1), "ignored start": np.ones(1)}
        path = super().simulate(starts.get(self.fault, x), times, rng)
        return path[1:] if self.fault == "short" else path

    def advance(self, x, t, duration, rng):
        stepper = Euler(dt=duration if self.fault == "one step" else self.dt)
        return stepper.advance(x, t, duration, rng)


@attrs.frozen(kw_only=True)
class Lattice(eq.SteppedModel):
    """Immigration and death in sweeps. Its dt only labels a sweep, and its lift rounds down."""

    dt: float = 1.0
    variables = (eq.Variable("n", bounds=(0, None)),)

    def lift(self, x, t, rng):
        return int(x[0])

    def advance(self, n, t, duration, rng):
        for _ in range(round(duration / self.dt)):
            n += rng.poisson(0.3) - rng.binomial(n, 0.02)
        return n

    def restrict(self, n):
        return n


@attrs.frozen(kw_only=True)
class Coloured(eq.SDEModel):
    """x is driven by hidden noise that lasts for ``memory``."""

    memory: float
    dt: float = 0.002

    def lift(self, x, t, rng):
        return x[0], rng.normal()

    def drift(self, z, t):
        return -math.tanh(2 * z[0]) + 0.1 * z[1] / math.sqrt(self.memory), -z[1] / self.memory

    def noise(self, z, t):
        return 0.02, math.sqrt(2 / self.memory)

    def restrict(self, z):
        return (z[0],)


@attrs.frozen(kw_only=True)
class LiftedOntoRipples(TwoScalePotential):
    def lift(self, x, t, rng):
        return (x[0],)


SOUND = {
    "Python": (Euler(), 1.0),
    "deterministic": (Euler(noise=0), 1.0),
    "lattice": (Lattice(), 12.5),
    "bad lift": (eq.load_model("double-well", good_lift=False), 0.9),
    "unstable": (eq.load_model("double-well"), -0.2),
    "curved": (eq.load_model("michaelis-menten"), 1.0),
    "short memory": (Coloured(memory=0.01), 0.3),
}
BROKEN = {
    "short": (Broken(fault="short"), 1.0, "shapes", "shape"),
    "unseeded": (Broken(fault="unseeded"), 1.0, "same seed", "from rng"),
    "fixed seed": (Broken(fault="fixed seed"), 1.0, "different seeds", "every seed"),
    "few seeds": (Broken(fault="few seeds"), 1.0, "different seeds", "plain_seed"),
    "offset": (Broken(fault="offset"), 1.0, "lift", "same variables"),
    "scaled": (Broken(fault="scaled"), 1.0, "lift", "same variables"),
    "ignored start": (Broken(fault="ignored start"), 1.0, "lift", "same variables"),
    "one step": (Broken(fault="one step"), 1.0, "output grid", "Step by dt"),
    "coarse step": (Euler(dt=0.4), 1.0, "time step", "smaller dt"),
    "slow lift": (
        eq.load_model("double-well", good_lift=False, eps=0.3),
        0.9,
        "scale separation",
        "next slowest",
    ),
    "slow variable behind a good lift": (
        eq.load_model("double-well", eps=1.0),
        0.9,
        "scale separation",
        "next slowest",
    ),
    "long memory": (Coloured(memory=0.5), 0.3, "scale separation", "next slowest"),
    "ripples": (LiftedOntoRipples(), 0.8, "slower scale", "burst="),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(name):
    report = eq.check_model(*SOUND[name], rng=1)
    assert report.ok, report
    assert report["scale separation"].ok


@pytest.mark.parametrize("name", BROKEN)
def test_a_fault_is_found_with_its_remedy(name):
    model, x, check, remedy = BROKEN[name]
    report = eq.check_model(model, x, rng=1)
    assert not report.ok
    assert report[check].ok is False, report
    assert remedy in report[check].message


def test_a_fixed_seed_stops_a_driver():
    with pytest.raises(eq.SimulationError, match="every seed"):
        eq.find_root(eq.Sampler(Broken(fault="fixed seed"), rng=1), 1.0, tol=0.05)


def test_the_command_exits_with_1_on_a_failure(capsys):
    assert main(["check", "double-well", "--x0", "0.9", "--seed", "1"]) == 0
    assert "No check failed" in capsys.readouterr().out
    argv = ["check", f"{__file__}:Broken", "--set", "fault=short", "--x0", "1", "--json"]
    assert main(argv) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] is report["findings"][0]["ok"] is False
