"""The models of the calibration table, each with its true coarse equation and what to ask of it."""

import attrs
import numpy as np
from calibration_truths import hops_between_ripples, kicked_landscape, landscape
from field_models import Bends, Thomas, TiltedRing, Toggle
from scipy import optimize

import eqfree as eq


@attrs.frozen
class Series:
    """Records of ``step`` and ``duration`` in all. ``passage`` is a start and a higher target."""

    step: float
    duration: float
    passage: tuple | None = None


@attrs.frozen
class Subject:
    """A model that has a drift and a diffusion over a box.

    ``point`` is where local fits are made and paths begin; ``burst`` is the length that a user
    gives ``fit_local``. The drift and diffusion are the simulated model's, where that is known.
    """

    model: eq.MicroModel
    bounds: object
    drift_tol: float
    root_tol: float
    point: object
    burst: float
    series: Series | None = None
    drift: object = attrs.Factory(lambda self: self.model.limit_drift, takes_self=True)
    diffusion: object = attrs.Factory(lambda self: self.model.limit_diffusion, takes_self=True)
    known_landscape: object = None

    @property
    def box(self):
        return np.array(self.bounds, ndmin=2, dtype=float).T

    def landscape(self):
        """Return the stationary density and the mean time to pass upwards, as functions."""
        if self.known_landscape:
            return self.known_landscape()
        low, high = self.box[:, 0]
        margin = (high - low) / 8
        return landscape(self.drift, self.diffusion, (low - margin, high + margin))


def double_well(drift_tol, series=None, **parameters):
    """The fast variable lags by eps, which slows the drift, and adds noise of its own."""
    model = eq.load_model("double-well", **parameters)
    slowing = 1 + model.eps
    return Subject(
        *(model, (-1.5, 1.5), drift_tol, 0.015, 0.5, 0.256, series),
        drift=lambda x: model.limit_drift(x) / slowing,
        diffusion=lambda x: (model.limit_diffusion(x) + model.eps / 2) / slowing**2,
    )


def noise_induced_drift():
    """Euler's step h, in fast times, leaves (1 - h) / (1 - h / 2) of the induced drift x / 2."""
    model = eq.load_model("noise-induced-drift")
    step = model.dt / model.eps**2
    return Subject(
        *(model, (-1, 1), 0.25, 0.08, 0.25, 0.128, Series(0.004, 1000, (-0.5, 0.5))),
        drift=lambda x: model.limit_drift(x) - np.multiply(x, step / (4 - 2 * step)),
    )


def as_flow(subject):
    """Return what a bare series of Euler steps shows: the flow through them, to first order."""
    half_step = subject.model.dt / 2

    def jacobians(x):
        return np.array([optimize.approx_fprime(point, subject.drift) for point in x])

    def drift(x):
        return subject.drift(x) - half_step * (jacobians(x) @ subject.drift(x)[..., None])[..., 0]

    def diffusion(x):
        carried = jacobians(x) @ subject.diffusion(x)
        return subject.diffusion(x) - half_step * (carried + carried.swapaxes(1, 2))

    return attrs.evolve(subject, drift=drift, diffusion=diffusion)


def bundled(name, *arguments, **parameters):
    return Subject(eq.load_model(name, **parameters), *arguments)


SUBJECTS = {
    "double-well": double_well(0.05, Series(0.01, 2000)),
    "double-well, bad lift": double_well(0.1, good_lift=False),
    "noise-induced-drift": noise_induced_drift(),
    "two-scale-potential": attrs.evolve(
        bundled(
            "two-scale-potential", (-1.5, 1.5), 0.08, 0.12, 0.6, 0.4, Series(0.01, 3000, (-1, 1))
        ),
        drift=lambda x: hops_between_ripples()[0](x),
        diffusion=lambda x: hops_between_ripples()[1](x),
    ),
    "lorenz-well": bundled("lorenz-well", (-1.4, 1.4), 0.15, 0.04, 0.5, 0.16, Series(0.002, 300)),
    "multiscale-ou": bundled(
        "multiscale-ou", (-2, 2), 0.3, 0.1, 1.0, 0.16, Series(0.002, 500, (0, 1)), rate=1
    ),
    "schloegl": bundled("schloegl", (20, 700), 15, 4, 400.0, 0.16),
    "curie-weiss": bundled("curie-weiss", (-1, 1), 0.02, 0.01, 0.4, 0.32, Series(0.02, 500)),
    "co-oxidation": bundled("co-oxidation", [(0, 1)] * 2, 0.03, 0.01, [0.3, 0.4], 0.08),
    "co-oxidation-inert": bundled(
        "co-oxidation-inert",
        [(0.2, 0.5), (0, 0.1), (0.5, 0.65)],
        0.02,
        0.05,
        [0.35, 0.025, 0.59],
        0.08,
    ),
    "kicked-well": attrs.evolve(
        bundled(
            "kicked-well", (-1.5, 1.5), 0.08, 0.025, 0.5, 0.32, Series(0.02, 2000, (-0.9, 0.9))
        ),
        known_landscape=kicked_landscape,
    ),
    "two-fast-scales": bundled(
        "two-fast-scales", (0, 2), 0.08, 0.02, 1.5, 0.64, Series(0.01, 1000, (1, 1.4))
    ),
    "stiff-valley": bundled(
        "stiff-valley", [(0, 1)] * 2, 0.5, 0.03, [0.8, 0.7], 0.008, Series(0.001, 200)
    ),
    "dying-epidemic": bundled("dying-epidemic", (0, 0.5), 0.005, 0.002, 0.05, 0.32),
    "noise-cliff": bundled(
        "noise-cliff", (-0.6, 1.4), 0.15, 0.02, 0.45, 0.064, Series(0.004, 1000, (0.2, 0.45))
    ),
}
# Drifts that are no polynomials, a ring, and more variables. These models are not bundled.
FIELD_SUBJECTS = {
    "tanh and sin": Subject(Bends(), (-2.5, 2.5), 0.1, 0.05, 0.4, 0.16),
    "tilted ring": Subject(TiltedRing(), (0, 2 * np.pi), 0.1, 0.05, 1.0, 0.16),
    "toggle switch": Subject(Toggle(), [(0, 3.5)] * 2, 0.1, 0.03, [1.0, 2.0], 0.16),
    "Thomas": Subject(Thomas(), [(-2.5, 2.5)] * 3, 0.15, 0.08, [1.0, 0.0, -1.0], 0.32),
}
