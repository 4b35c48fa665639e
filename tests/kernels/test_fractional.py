import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import toeplitz

import eqfree as eq
from eqfree.kernels import circulant, threads
from eqfree.kernels.fractional import step_covariance, step_embedding
from eqfree.kernels.fractional_ou import noise_response
from eqfree.theory.periodic_fou import fou_autocovariance


def noise_covariance(lags, hurst):
    k = np.arange(lags)
    return (np.abs(k + 1) ** (2 * hurst) - 2 * k ** (2 * hurst) + np.abs(k - 1) ** (2 * hurst)) / 2


def covariance_of(draw):
    """Feed a sampler of one path each unit vector in place of its normals."""
    counts = {}
    draw(lambda block, count: np.zeros(counts.setdefault(block, count)))
    columns = [
        draw(lambda block, count, b=chosen, i=index: (np.arange(count) == i) * float(block == b))[0]
        for chosen, count in counts.items()
        for index in range(count)
    ]
    return np.transpose(columns) @ columns


@pytest.mark.parametrize("hurst", [0.01, 0.3, 0.5, 0.7, 0.99])
@pytest.mark.parametrize("n", [1, 2, 7, 101])
def test_noise_has_the_exact_covariance(n, hurst):
    found = covariance_of(lambda normals: step_embedding(n, hurst, 0.0).sample(1, normals))
    np.testing.assert_allclose(found, toeplitz(noise_covariance(n, hurst)), atol=1e-11)


def test_split_transform_equals_a_plain_one():
    n, hurst = 40_001, 0.8
    embedding = step_embedding(n, hurst, 0.0)
    height = 2 * (len(embedding.amplitudes) - 1)
    size = height * circulant.ROW
    lags = step_covariance(size // 2 + 1, hurst, 0.0)
    eigenvalues = np.fft.fft(np.concatenate([lags, lags[-2:0:-1]])).real
    normals = np.random.default_rng(0).standard_normal(embedding.amplitudes.size)
    block = 2 * circulant.STRIP * circulant.ROW
    found = embedding.sample(1, lambda k, count: normals[k * block :][:count].copy())[0]
    # An inner row stands for its mirror image too, and so carries twice the variance.
    waves = np.zeros((height, circulant.ROW), dtype=complex)
    waves[: height // 2 + 1] = normals.view(complex).reshape(-1, circulant.ROW)
    waves[1 : height // 2] *= np.sqrt(2)
    expected = np.fft.ifft(waves.T.ravel() * np.sqrt(eigenvalues * size)).real[:n]
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("size", "n"), [(400, 1000), (3, 140_000)])
def test_drawn_paths_are_independent_and_the_same_on_any_threads(size, n, monkeypatch):
    noise = eq.fractional_noise(n, 0.3, size=size, rng=1)
    products = [np.mean(noise[:, lag:] * noise[:, : n - lag]) for lag in range(3)]
    error = np.sqrt(2.3 / noise.size)
    np.testing.assert_allclose(products, noise_covariance(3, 0.3), atol=4 * error)
    assert np.abs(np.triu(np.corrcoef(noise), 1)).max() < 6 / np.sqrt(n)
    monkeypatch.setattr(threads, "core_count", lambda: 1)
    np.testing.assert_array_equal(noise, eq.fractional_noise(n, 0.3, size=size, rng=1))


# For alpha = 1, sigma = 0.5 and dt = 0.1, from a 40-digit evaluation of the autocovariance:
# the stationary variance, r(1), Var X(1) given X(0), and the step's noise at lags 0, 1 and 10.
REFERENCE = {
    0.3: (0.11168942, 0.01543335, 0.11544971, 0.0569578928, -0.0137654237, -0.0002724416),
    0.5: (0.125, 0.04598493, 0.10808309, 0.0226586559, 0, 0),
    0.7: (0.15527117, 0.09861879, 0.10372518, 0.0090165975, 0.0028795328, 0.0006344227),
    0.9: (0.20956135, 0.18619190, 0.10093005, 0.0035885474, 0.0026591505, 0.0016303917),
}


def path_covariance(n, dt, alpha, hurst, stationary):
    unit = covariance_of(lambda z: noise_response(n, 1, alpha * dt, hurst, stationary, z))
    return 0.25 * dt ** (2 * hurst) * unit


def innovations(covariance, damping):
    difference = (np.eye(len(covariance), k=1) - np.exp(-damping) * np.eye(len(covariance)))[:-1]
    return (difference @ covariance @ difference.T)[0]


@pytest.mark.parametrize("hurst", REFERENCE)
def test_ou_paths_have_the_exact_covariance(hurst):
    steady, fixed = (path_covariance(11, 0.1, 1.0, hurst, start) for start in (True, False))
    found = steady[0, 0], steady[0, 10], fixed[10, 10]
    np.testing.assert_allclose(found, REFERENCE[hurst][:3], atol=5e-9, rtol=0)
    found = innovations(fixed, 0.1)[[0, 1, 10]]
    np.testing.assert_allclose(found, REFERENCE[hurst][3:], atol=1e-10, rtol=0)
    exact = fou_autocovariance(0.1 * np.arange(12), alpha=1, sigma=0.5, hurst=hurst)
    np.testing.assert_allclose(steady, toeplitz(exact), atol=1e-10, rtol=0)


def test_explosive_steps_have_the_exact_covariance():
    found = innovations(path_covariance(3, 0.1, -1.0, 0.7, False), -0.1)
    np.testing.assert_allclose(
        found, [0.0110128970, 0.0035170693, 0.0020778749], atol=1e-10, rtol=0
    )


@pytest.mark.parametrize("hurst", [0.1, 0.8])
def test_steps_of_many_relaxation_times_are_exact(hurst):
    exact = fou_autocovariance([0, 30, 60], alpha=1, sigma=0.5, hurst=hurst)
    np.testing.assert_allclose(path_covariance(2, 30.0, 1.0, hurst, True)[0], exact, atol=1e-10)


@pytest.mark.parametrize("alpha", [1.3, 0.0, -0.4])
@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [(lambda t: np.exp(np.sin(np.pi * t)), 1e-8), (lambda t: t % 2 < 0.6, 2e-3)],
)
def test_noiseless_path_solves_the_forced_equation(alpha, shape, tolerance):
    times = 5.1 + 0.37 * np.arange(9)
    exact = solve_ivp(
        lambda t, x: 0.5 + 2 * shape(t) - alpha * x,
        times[[0, -1]], [3.0], t_eval=times, rtol=1e-11, atol=1e-11,
    ).y[0]  # fmt: skip
    forcing = {"mu": (0.5, 2), "period": 2, "basis": [lambda t: 1, shape]}
    path = eq.fractional_ou(8, 0.37, alpha=alpha, hurst=0.7, sigma=0, x0=3, t0=5.1, **forcing)
    np.testing.assert_allclose(path, exact, atol=tolerance, rtol=0)


def test_stationary_start_lies_on_the_periodic_mean():
    path = eq.fractional_ou(1, 0.25, alpha=1, hurst=0.7, sigma=0, mu=(1, 2, -1))
    np.testing.assert_allclose(path, [1.2893935507944, 1.4040997439707], rtol=1e-12)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hurst": 1.0}, r"open interval \(0, 1\)"),
        ({"alpha": -1}, "stationary start"),
        ({"alpha": 1e-12}, "over the limit"),
        ({"alpha": -900, "x0": 0}, "overflows"),
        ({"mu": (1, 2)}, "cosine and a sine"),
        ({"basis": [np.sin]}, "does not repeat"),
        ({"basis": [float]}, "NumPy array"),
        ({"size": 10**9}, "exceed the limit"),
        ({"x0": [1, 2], "size": 3}, "one for each path"),
    ],
)
def test_bad_arguments_are_named(changes, words):
    with pytest.raises(eq.InputError, match=words):
        eq.fractional_ou(10, 0.1, **({"alpha": 1, "hurst": 0.7} | changes))
