"""Every driver and estimator, as a function from a frame to its answers in natural units."""

import functools
from collections.abc import Callable

import attrs
import numpy as np

import eqfree as eq

from .frames import Frame, ends
from .simulators import Chain, Relaxing, Rods, Well, fields_of

START = np.array([1.0, 0.6])
BOX = np.array([[0.5, 0.2], [1.5, 0.9]])
MANY = 24


@attrs.frozen
class Case:
    """``function(frame)``, or ``function(frame, sampler)`` where there is a ``model(frame)``.

    A case that is not ``noisy`` takes its steps from rounding errors, which differ between frames.
    """

    function: Callable
    model: Callable | None = None
    dimension: int = 2
    noisy: bool = True
    label: str = ""

    @property
    def name(self):
        return f"{self.function.__name__}-{self.label}".strip("-")

    def answer(self, frame, workers=1):
        """Return rows of value, low and high."""
        given = [eq.Sampler(self.model(frame), rng=1, workers=workers)] if self.model else []
        return np.hstack([np.reshape(part, (3, -1)) for part in self.function(frame, *given)])


def well(frame, **fields):
    return Well(**fields_of(frame), **fields)


def chain(frame):
    return Chain(**fields_of(frame))


def black_box(frame):
    return Relaxing(frame=frame)


def noiseless(frame):
    return Relaxing(frame=frame, sigma=0.0)


def tolerance(frame, tol, dimension=2):
    return frame.size(np.full(dimension, tol))


def find_root(frame, sampler, dimension=2):
    start, tol = frame.state(np.resize(START, dimension)), tolerance(frame, 0.01, dimension)
    root = eq.find_root(sampler, start, tol=tol)
    return frame.natural_state(root.x), frame.natural_rate(root.rates[:2])


def estimate_local(frame, sampler):
    tol = tolerance(frame, 0.02) / frame.clock
    fit = eq.estimate_local(sampler, frame.state(START), tol=tol, t=frame.time(0))
    return frame.natural_drift(fit.drift), frame.natural_diffusion(fit.diffusion)


def find_orbit(frame, sampler):
    start, tol = frame.state(START), tolerance(frame, 0.02)
    orbit = eq.find_orbit(sampler, start, period=frame.clock, tol=tol)
    return frame.natural_state(orbit.x), ends(orbit.multipliers)


def map_field(frame, sampler):
    field = eq.map_field(sampler, frame.state(BOX).T, tol=tolerance(frame, 0.1) / frame.clock)
    return field_answers(frame, field, START)


def field_answers(frame, field, x):
    drift, diffusion = field.drift(frame.state(x)), field.diffusion(frame.state(x))
    return frame.natural_drift(drift), frame.natural_diffusion(diffusion)


def find_roots(frame, sampler):
    (root,) = eq.find_roots(sampler, frame.state(BOX).T, tol=tolerance(frame, 0.05))
    return frame.natural_state(root.x), frame.natural_rate(root.rates)


def trace_branch(frame, sampler, dimension=2):
    start, tol = frame.state(np.resize(START, dimension)), tolerance(frame, 0.05, dimension)
    branch = eq.trace_branch(sampler, start, "c", (0.15, 0.35), tol=tol)
    assert not branch.events
    return [frame.natural_state(branch.x[branch.parameter.argmax()])]


def integrate_projective(frame, sampler):
    start, times = frame.state(START / 2), frame.time([0, 0.5, 2])
    path = eq.integrate_projective(sampler, start, times, tol=tolerance(frame, 0.03))
    return [frame.natural_state(path.x[1:])]


def integrate_patches(frame):
    def initial(x):
        waves = np.stack([np.sin(2 * np.pi * x), np.cos(2 * np.pi * x)], axis=-1)
        return np.moveaxis(frame.state(waves), -1, 0)

    times = frame.time([0, 0.5])
    solution = eq.integrate_patches(Rods(frame=frame), initial, times, domain=(0, 1), patches=10)
    return [frame.natural_state(solution.u[-1])]


def check_model(frame, sampler):
    report = eq.check_model(sampler, frame.state(START), t=frame.time(0))
    assert report.ok, report
    return [np.tile([float(finding.ok is None) for finding in report], (3, 1))]


@functools.cache
def recorded(dimension, count, rows, step, rate=1.0):
    """Return paths of the multiscale OU process, from starts that are spread out."""
    rng = np.random.default_rng(1)
    size = count * dimension
    paths = eq.multiscale_ou_path(rows - 1, step, eps=0.05, rate=rate, size=size, rng=rng)
    paths += rng.normal(size=(size, 1)) * np.exp(-rate * step * np.arange(rows))
    return paths.reshape(count, dimension, rows).mT


def bursts_in(frame, dimension=1, count=200, rows=401, step=0.00025):
    paths = recorded(dimension, count, rows, step)
    return eq.Bursts(frame.time(step * np.arange(rows)), frame.state(paths))


def fit_local(frame, estimator=eq.LeastSquares()):
    fit = eq.fit_local(bursts_in(frame, 2), estimator=estimator)
    return frame.natural_drift(fit.drift), frame.natural_diffusion(fit.diffusion)


def fit_series(frame):
    field = eq.fit_series(frame.state(recorded(2, 1, 50_000, 0.01)[0]), 0.01 * frame.clock)
    return field_answers(frame, field, np.array([0.3, -0.2]))


def forced(**options):
    return eq.fractional_ou(alpha=1, hurst=0.7, sigma=0.5, mu=(1, 2, -1), rng=1, **options)[
        ..., None
    ]


def forced_answers(frame, fit):
    mean = frame.natural_state(fit.mean(frame.time([0.3])))
    return mean, frame.natural_rate(fit.alpha), ends(fit.hurst)


def fit_periodic_fou(frame):
    values, step = frame.state(forced(n=1000, dt=0.05)), 0.05 * frame.clock
    fit = eq.fit_periodic_fou(values, step, period=frame.clock, t0=frame.time(0))
    return forced_answers(frame, fit)


def forced_bursts(frame):
    paths = forced(n=20, dt=0.04, x0=np.linspace(-2, 4, 200))
    return eq.Bursts(frame.time(0.04 * np.arange(21)), frame.state(paths))


def fit_periodic_fou_bursts(frame):
    fit = eq.fit_periodic_fou_bursts(forced_bursts(frame), period=frame.clock)
    return forced_answers(frame, fit)


def fit_linear_drift(frame):
    functions = [lambda t, x: x, lambda t, x: 1.0] + [
        lambda t, x, wave=wave: wave(2 * np.pi * t / frame.clock) for wave in (np.cos, np.sin)
    ]
    return [frame.natural_rate(eq.fit_linear_drift(forced_bursts(frame), functions).theta[0])]


def estimate_hurst(frame):
    noise = eq.fractional_noise(2000, 0.7, rng=1)[:, None]
    return [ends(eq.estimate_hurst(frame.state(noise)[:, 0], kind="noise"))]


def estimate_eps(frame):
    return [ends(eq.estimate_eps(bursts_in(frame))) / np.sqrt(frame.clock)]


def extrema_variation(frame):
    return [frame.natural_diffusion(eq.extrema_variation(bursts_in(frame)))]


def subsampled_qv(frame):
    return [frame.natural_diffusion(eq.subsampled_qv(bursts_in(frame)).diffusion)]


def subsampled_drift(frame):
    origin = frame.state([0.0])
    fit = eq.subsampled_drift(bursts_in(frame), basis=[lambda x: x - origin, np.ones_like])
    return [frame.natural_rate(fit.coefficients[0])]


def p_variation(frame):
    # The Euclidean norm asks for one unit throughout.
    frame = attrs.evolve(frame, unit=frame.unit[:1] * 2)
    total = eq.p_variation(frame.state(recorded(2, 1, 500, 0.01)[0]), 2.5, batch=False)
    return [total / frame.unit[0] ** 2.5 * np.array([1, 1 - 1e-6, 1 + 1e-6])]


def having(function, **options):
    return functools.wraps(function)(functools.partial(function, **options))


DRIVERS = [
    Case(find_root, well, label="compiled"),
    Case(find_root, chain, label="network"),
    Case(find_root, black_box, label="black-box"),
    Case(find_root, noiseless, noisy=False, label="noiseless"),
    Case(having(find_root, dimension=MANY), noiseless, MANY, noisy=False, label="matrix-free"),
    Case(estimate_local, well),
    Case(find_orbit, having(well, forcing=0.5)),
    Case(map_field, well),
    Case(find_roots, well),
    Case(trace_branch, well),
    Case(having(trace_branch, dimension=MANY), noiseless, MANY, noisy=False, label="matrix-free"),
    Case(integrate_projective, well),
    Case(integrate_projective, noiseless, noisy=False, label="noiseless"),
    Case(integrate_patches, noisy=False),
    Case(check_model, well),
]
ESTIMATORS = [
    Case(fit_local),
    Case(having(fit_local, estimator=eq.PVariation()), label="p-variation"),
    Case(fit_series),
    Case(p_variation),
    *(
        Case(function, dimension=1)
        for function in (
            fit_periodic_fou,
            fit_periodic_fou_bursts,
            fit_linear_drift,
            estimate_hurst,
            estimate_eps,
            extrema_variation,
            subsampled_qv,
            subsampled_drift,
        )
    ),
]


@functools.cache
def natural_answer(case):
    return case.answer(Frame())
