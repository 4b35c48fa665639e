"""The random streams, against published vectors and against the normal law."""

import attrs
import numba
import numpy as np
import pytest
from scipy import stats

import eqfree as eq
from eqfree.kernels import streams


@attrs.frozen(kw_only=True)
class Normals(eq.CompiledModel):
    """Records the normals themselves: three of a step, and one from the lift."""

    dt: float = 1.0
    noise_size = 3

    def lift(self, x, t, rng):
        return rng.normal(), rng.normal(), rng.normal()

    def step(self, z, t, normals):
        return normals


def draws(bursts, steps, seed=0, stream=None):
    sampler = eq.Sampler(Normals(), rng=seed)
    return sampler.sample(np.zeros(3), np.arange(steps + 1), bursts, stream=stream).paths


@pytest.fixture(scope="module")
def sample():
    return draws(8192, 255)


def test_philox_matches_the_known_answers_of_random123():
    cipher = numba.njit(lambda key, low, high: streams.philox(key, low, high))
    zero, ones = np.uint64(0), np.uint64(2**64 - 1)
    assert cipher(zero, zero, zero) == (0xE169C58D_6627E8D5, 0x9B00DBD8_BC57AC4C)
    assert cipher(ones, ones, ones) == (0x41C83B0E_408F276D, 0x6D5451FD_A20BC7C6)


def test_lanes_run_xoshiro256_plus_plus():
    states = streams.new_states()
    states.reshape(4, -1)[:] = np.array([[1], [2], [3], [4]])
    step = numba.njit(lambda states: streams.next_bits(states, 5))
    assert [step(states) for _ in range(4)] == [
        41943041,
        58720359,
        3588806011781223,
        3591011842654386,
    ]


@pytest.mark.parametrize("order", [1, 2, 3, 4, 6])
def test_moments_are_those_of_the_normal_law(sample, order):
    mean, square = stats.norm.moment(order), stats.norm.moment(2 * order)
    error = np.sqrt((square - mean**2) / sample.size)
    assert abs(np.mean(sample**order) - mean) < 4 * error


def test_body_and_tails_pass_a_chi_square_test(sample):
    tails = [3, 3.5, 4, 4.5]
    edges = np.sort(
        [-np.inf, *np.negative(tails), *stats.norm.ppf(np.arange(1, 200) / 200), *tails, np.inf]
    )
    counts = np.histogram(sample, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * sample.size).pvalue > 1e-4


def assert_independent(first, second):
    for transform in (lambda x: x, lambda x: (x * x - 1) / np.sqrt(2)):
        assert abs(np.mean(transform(first) * transform(second))) < 4.5 / np.sqrt(first.size)


@pytest.mark.parametrize("shift", [1, 2, 8, 63, 64, 65, 4096])
def test_bursts_are_independent_across_lanes_and_blocks(sample, shift):
    assert_independent(sample[shift:], sample[:-shift])
    assert_independent(sample[shift:, :2], sample[:-shift, :2])


@pytest.mark.parametrize("shift", [1, 2, 3, 4, 36, 40])
def test_draws_are_independent_along_a_burst(sample, shift):
    flat = sample.reshape(len(sample), -1)
    assert_independent(flat[:, shift:], flat[:, :-shift])
    assert_independent(flat[:, 0], flat[:, shift])


def test_streams_and_seeds_are_independent():
    assert_independent(draws(4096, 31, stream=0), draws(4096, 31, stream=1))
    assert_independent(draws(4096, 31, seed=0), draws(4096, 31, seed=1))


def test_a_lift_draws_what_a_numpy_generator_with_that_state_would():
    from eqfree.micro.compiler.lifting import reusable_generator

    rng, state = reusable_generator()
    reference = np.random.default_rng(np.random.SFC64(5))
    rng.integers(10, dtype=np.uint32)  # leaves half a draw buffered
    state[:] = [*reference.bit_generator.state["state"]["state"], np.uint64(0)]
    assert (
        rng.integers(1000, size=9, dtype=np.uint32)
        == reference.integers(1000, size=9, dtype=np.uint32)
    ).all()
