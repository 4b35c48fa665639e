"""Two diagrams from noisy simulators: a double well's S, and both branches of a pitchfork."""

import pathlib

import attrs

import eqfree as eq


@attrs.frozen(kw_only=True)
class Pitchfork(eq.SDEModel):
    r: float = -0.5
    dt: float = 0.01

    def drift(self, z, t):
        return (self.r * z[0] - z[0] ** 3,)

    def noise(self, z, t):
        return (0.03,)


figures = pathlib.Path("figures")
figures.mkdir(exist_ok=True)

well = eq.Sampler(eq.load_model("double-well"), rng=1)
s_curve = eq.trace_branch(well, 1.0, "c", (-0.6, 0.6), tol=0.03, parameter_tol=0.02)
print(s_curve)
eq.plot(s_curve).savefig(figures / "double_well_branch.png", dpi=150)

sampler = eq.Sampler(Pitchfork(), rng=1)
trivial = eq.trace_branch(sampler, 0.0, "r", (-1, 1), tol=0.02)
crossing = eq.trace_branch(sampler, trivial.events[0], "r", (-1, 1), tol=0.02)
print(trivial, crossing, sep="\n")
figure = eq.plot(trivial)
eq.plot(crossing, ax=figure.axes)
figure.savefig(figures / "pitchfork.png", dpi=150)
