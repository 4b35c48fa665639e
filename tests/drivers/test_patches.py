"""integrate_patches, against homogenisation theory and the whole lattice."""

from collections.abc import Callable

import attrs
import numpy as np
import pytest
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import eqfree as eq

LAYERS = np.array([1.0, 10.0, 0.5, 4.0])
TIMES = np.array([0.0, 0.01, 0.02])


@attrs.frozen(kw_only=True)
class Line(eq.PatchModel):
    spacing: float = 1 / 640
    period: int = 4
    slow: Callable = np.ones_like
    reaction: float = 0.0
    layers: tuple[float, ...] = tuple(LAYERS)

    def links(self, x):
        """The conductivity from each point to the next."""
        return np.take(self.layers, np.rint(x / self.spacing).astype(int) % 4) * self.slow(x)

    def rate(self, u, x, t):
        inner = u[..., 1:-1]
        spread = np.diff(self.links(x[..., :-1]) * np.diff(u)) / self.spacing**2
        return spread + self.reaction * inner * (1 - inner**2)

    def whole(self, u0, boundary=None):
        """Simulate every point of the unit interval, and return the last field."""
        cells = round(1 / self.spacing)
        x = np.arange(-1, cells + 1) * self.spacing

        def rate(t, u):
            padded = np.r_[u[-1], u, u[0]]
            if boundary:
                padded[[1, -1]] = boundary(x[[1, -1]], t)
            return self.rate(padded, x, t)

        pattern = sum(sparse.eye_array(cells, k=k) for k in (1 - cells, -1, 0, 1, cells - 1))
        options = {"method": "Radau", "jac_sparsity": pattern, "rtol": 1e-8, "atol": 1e-9}
        u = solve_ivp(rate, TIMES[[0, -1]], u0(x[1:-1]), **options).y[:, -1]
        return np.r_[u, boundary(1.0, TIMES[-1]) if boundary else u[0]]


def wave(x):
    return np.sin(2 * np.pi * x)


def run(model=Line(), u0=wave, times=TIMES, domain=(0, 1), **options):
    return eq.integrate_patches(model, u0, times, domain=domain, **options)


def at_patches(u, solution, spacing):
    return u[np.rint(solution.points[0] / spacing).astype(int)].mean(axis=1)


def decay_rate(solution):
    amplitudes = np.linalg.norm(solution.u.value[:, :, 0], axis=1)
    return np.log(amplitudes[1] / amplitudes[2]) / (TIMES[2] - TIMES[1])


HOMOGENISED = (2 * np.pi) ** 2 / np.mean(1 / LAYERS)


@pytest.mark.parametrize("options", [{}, {"order": 4}, {"order": "spectral"}])
def test_a_tenth_of_the_lattice_gives_the_harmonic_mean(options):
    solution = run(**options)
    assert solution.share == pytest.approx(0.1)
    assert decay_rate(solution) == pytest.approx(HOMOGENISED, rel=0.01)


@pytest.mark.parametrize("order", [2, 4, 6])
def test_the_rate_converges_at_the_order_of_interpolation(order):
    model = Line(spacing=1 / 19200)
    few, many = (decay_rate(run(model, order=order, patches=n)) - HOMOGENISED for n in (10, 20))
    assert np.log2(few / many) == pytest.approx(order, abs=0.3)


def test_large_patches_are_as_accurate_as_small_ones():
    small, large = (decay_rate(run(Line(spacing=1 / 6400), order=2, size=n)) for n in (4, 40))
    assert large - HOMOGENISED == pytest.approx(small - HOMOGENISED, rel=0.05)


@attrs.frozen(kw_only=True)
class Invasion(Line):
    def rate(self, u, x, t):
        inner = u[..., 1:-1]
        return Line.rate(self, u, x, t) / 25 + 4000 * inner * (1 - inner) * (inner - 0.2)


@pytest.mark.parametrize(
    ("u0", "boundary"),
    [(lambda x: (1 + wave(x)) / 2, None), (np.zeros_like, lambda x, t: 1 - x)],
    ids=["on a ring", "at a wall"],
)
def test_a_front_that_sticks_between_patches_widens_the_interval(u0, boundary):
    model = Invasion()
    solution = run(model, u0, boundary=boundary)
    truth = at_patches(model.whole(u0, boundary), solution, model.spacing)
    assert np.abs(solution.u.value[-1, :, 0] - truth).max() > 0.9
    assert solution.u[-1, :, 0].covers(truth).all()


def ramp(x, t):
    return x * (1 + np.sin(100 * t))


def spike(x):
    return np.exp(-(((x - 0.52) / 0.003) ** 2))


CASES = {
    "uneven patches": (Line(), wave, {"patches": 13}),
    "uneven and spectral": (Line(), wave, {"patches": 11, "order": "spectral"}),
    "nonlinear and graded": (Line(reaction=80, slow=lambda x: 2 + wave(x)), wave, {"tol": 1e-3}),
    "moving wall": (Line(), np.square, {"boundary": ramp, "order": 4}),
    "spectral wall": (Line(), np.square, {"boundary": ramp, "order": "spectral", "patches": 10}),
    "a start that the wall contradicts": (Line(), np.ones_like, {"boundary": ramp}),
    "a strong link at the edge": (Line(layers=(1000, 1, 1, 3)), wave, {"boundary": ramp}),
    "a step": (Line(), lambda x: 1.0 * (x % 1 < 0.37), {}),
    "a spike in a gap": (Line(), spike, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_interval_covers_the_whole_lattice(name):
    model, u0, options = CASES[name]
    solution = run(model, u0, **options)
    truth = at_patches(model.whole(u0, options.get("boundary")), solution, model.spacing)
    assert solution.u[-1, :, 0].covers(truth).all()
    assert solution.u.half_width.max() < options.get("tol", 0.2)


@attrs.frozen(kw_only=True)
class Plane(eq.PatchModel):
    spacing: tuple[float, float] = (1 / 120, 1 / 60)
    period: tuple[int, int] = (2, 1)

    def rate(self, u, x, t):
        links = LAYERS[np.rint(x[0, :, :-1, 1:-1] / self.spacing[0]).astype(int) % 2]
        across = np.diff(links * np.diff(u[:, :, 1:-1], axis=1), axis=1)
        return across / self.spacing[0] ** 2 + np.diff(u[:, 1:-1], 2) / self.spacing[1] ** 2


def heat(links, length, u0, periodic):
    """Advance a line exactly. Return the field at the points 0 to len(links)."""
    cells = len(links)
    gradient = (np.roll(np.eye(cells), 1, axis=1) - np.eye(cells)) * cells / length
    free = np.arange(cells) >= (not periodic)
    matrix = -gradient.T @ (links[:, None] * gradient) * np.outer(free, free)
    u = expm(matrix * TIMES[-1]) @ (u0(np.arange(cells) * length / cells) * free)
    return np.r_[u, u[0]]


@pytest.mark.parametrize("periodic", [(True, True), (False, False), (False, True)])
def test_a_plane_is_the_product_of_its_lines(periodic):
    solution = run(
        Plane(),
        lambda x: wave(x[0]) * wave(x[1] / 2),
        domain=[(0, 1), (0, 2)],
        periodic=periodic,
        boundary=None if all(periodic) else 0.0,
        patches=(10, 8),
        size=(2, 1),
    )
    across = heat(np.tile(LAYERS[:2], 60), 1, wave, periodic[0])
    along = heat(np.ones(120), 2, lambda y: wave(y / 2), periodic[1])
    rows = np.rint(solution.centres[1] * 60).astype(int)
    truth = np.outer(at_patches(across, solution, 1 / 120), along[rows])
    assert solution.u[-1, ..., 0].covers(truth).all()
    assert solution.u.half_width.max() < 0.05 * np.abs(truth).max()
    np.testing.assert_allclose(solution.micro.mean(axis=(1, 3)), solution.u.value[-1], atol=1e-12)
    mesh = eq.plot(solution).axes[0].collections[0]
    np.testing.assert_array_equal(mesh.get_array(), solution.u.value[-1, ..., 0].T)


@attrs.frozen(kw_only=True)
class Given(eq.PatchModel):
    law: Callable
    variables: tuple[str, ...] | None = None
    spacing: float = 1e-3
    period: int = 1

    def rate(self, u, x, t):
        return self.law(u, x, t)


def test_two_fields_carry_a_wave():
    def law(u, x, t):
        return u[1, :, 1:-1], np.diff(u[0], 2) / 1e-6

    solution = run(Given(law=law, variables=("h", "v")), lambda x: (wave(x), 0), [0, 0.4], size=1)
    frequency = 2e3 * np.sin(np.pi * 1e-3)
    factors = np.cos(0.4 * frequency), -frequency * np.sin(0.4 * frequency)
    assert solution.u[-1].covers(np.outer(wave(solution.centres[0]), factors)).all()
    assert solution.u.half_width.max() < 1e-2


@pytest.mark.parametrize("speed", [1, -1])
def test_a_travelling_wave_keeps_its_height(speed):
    model = Given(law=lambda u, x, t: speed * (u[:, :-2] - u[:, 2:]) / 2e-3)
    solution = run(model, wave, [0, 2], size=6)
    travel = 2 * speed * np.sinc(2e-3)
    assert solution.u[-1, :, 0].covers(wave(solution.centres[0] - travel)).all()
    assert solution.u.half_width.max() < 2e-3


def test_a_source_fills_an_empty_domain():
    model = Given(law=lambda u, x, t: np.diff(u, 2) / 1e-6 + 2)
    solution = run(model, 0, [0, 3], boundary=0)
    (x,) = solution.centres
    np.testing.assert_allclose(solution.u.value[-1, :, 0], x * (1 - x), atol=1e-6)


def test_a_source_in_a_gap_is_not_missed_in_silence():
    model = Given(law=lambda u, x, t: np.diff(u, 2) / 1e-6 + spike(x[:, 1:-1]))
    solution = run(model, 0, [0, 1])
    assert solution.u[-1].covers(0.003 * np.sqrt(np.pi)).all()


def test_units_do_not_matter():
    model = Line(spacing=1e-9 / 640, slow=lambda x: 1e-24 + 0 * x)
    scaled = run(model, lambda x: 1e-7 * wave(1e9 * x), 1e6 * TIMES, (0, 1e-9))
    np.testing.assert_allclose(scaled.u.high * 1e7, run().u.high, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": Line(period=2)}, "Correct the period"),
        ({"model": Line(slow=lambda x: 1.0 + (x > 0.52))}, "sharp interface"),
        ({"model": Given(law=lambda u, x, t: u.mean() - u[:, 1:-1])}, "nearest neighbours"),
        (
            {"model": Given(law=lambda u, x, t: np.random.default_rng().random(u[:, 2:].shape))},
            "random",
        ),
        ({"model": Given(law=lambda u, x, t: u)}, "returned shape"),
        ({"model": Line(spacing=1e-9)}, "rounding"),
        ({"model": Line}, "instance"),
        ({"domain": (0, 1.001)}, "whole number"),
        ({"domain": (1, 0)}, "low under high"),
        ({"size": 6}, "multiple"),
        ({"order": 3}, "order must be"),
        ({"patches": 160}, "no gaps"),
        ({"periodic": False}, "boundary values"),
        ({"u0": np.ones(16)}, "function of position"),
        ({"u0": np.nan}, "finite"),
        ({"model": Line(spacing=1e-6), "patches": 1000, "size": 100}, "past the limit"),
    ],
)
def test_what_patches_cannot_do_is_refused(options, words):
    with pytest.raises(eq.InputError, match=words):
        run(**options)


def test_an_unreachable_tolerance_carries_the_best_result():
    with pytest.raises(eq.ConvergenceError, match="no gaps") as caught:
        run(order=2, tol=1e-6)
    assert decay_rate(caught.value.result) == pytest.approx(HOMOGENISED, rel=0.01)


def test_a_blow_up_carries_the_times_before_it():
    with pytest.raises(eq.SimulationError, match="blows up") as caught:
        run(Given(law=lambda u, x, t: u[:, 1:-1] ** 2), 1.0, [0, 0.5, 2])
    np.testing.assert_allclose(caught.value.result.u.value[:, 0, 0], [1, 2, np.nan], rtol=1e-5)


def test_a_callback_stops_the_run():
    solution = run(callback=lambda partial: partial.reached == 2)
    assert (solution.converged, solution.reached) == (False, 2)
    assert "t = 0.01" in str(solution)


def test_a_saved_solution_tabulates_and_plots(tmp_path):
    solution = run()
    eq.save(solution, tmp_path / "patches.eqf")
    loaded = eq.load(tmp_path / "patches.eqf")
    last = solution.u.value[-1, :, 0]
    np.testing.assert_array_equal(loaded.to_frame().loc[0.02, "value"], last)
    np.testing.assert_array_equal(eq.plot(loaded).axes[0].lines[-1].get_ydata(), last)
