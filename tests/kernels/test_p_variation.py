import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqfree as eq

EXPONENTS = [0.3, 1.0, 1.001, 1.2, 1.5, 1.8, 2.0, 2.3, 3.0, 4.5, 40.0]


def quadratic_programme(path, p):
    points = np.reshape(path, (len(path), -1))
    best = np.zeros(len(points))
    for j in range(1, len(points)):
        best[j] = (best[:j] + np.linalg.norm(points[:j] - points[j], axis=1) ** p).max()
    return best[-1]


def assert_exact(path, p):
    expected = pytest.approx(quadratic_programme(path, p), rel=1e-12, abs=0)
    assert eq.p_variation(path, p, batch=False) == expected
    indices = eq.p_variation_partition(path, p)
    assert (indices[0], indices[-1]) == (0, len(path) - 1)
    assert (np.diff(indices) > 0).all()
    legs = np.diff(np.reshape(path, (len(path), -1))[indices], axis=0)
    assert (np.linalg.norm(legs, axis=1) ** p).sum() == expected


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    steps=st.lists(st.integers(-4, 4) | st.integers(-500, 500).map(lambda k: k / 97), max_size=60),
    trend=st.sampled_from([0.0, 0.0, 0.01, -0.3, 1.0]),
    offset=st.sampled_from([0.0, 1e9]),
    p=st.sampled_from(EXPONENTS),
)
def test_real_paths_with_ties_plateaus_and_trends_match_the_programme(steps, trend, offset, p):
    assert_exact(offset + np.cumsum(np.array([0, *steps]) + trend), p)


@pytest.mark.parametrize("p", EXPONENTS)
def test_shapes_that_defeat_scanning_match_the_programme(p):
    rng = np.random.default_rng(1)
    index = np.arange(700)
    sign = (-1.0) ** index
    for shape in [
        sign + index / 700,
        sign - 2 * index / np.sqrt(700),
        sign * (1 + np.abs(index - 350)) / 350,
        sign * (1 + 1e-3 * rng.random(700)) + index / 30,
    ]:
        # A slow zigzag in front exhausts the scan, so that the envelopes meet every kind of path.
        tail = rng.normal(size=200).cumsum().round(1)
        assert_exact(np.concatenate([sign + index * 1e-9, shape, tail]), p)


@pytest.mark.parametrize("p", [0.5, 1.0, 1.3, 2.0, 3.0])
def test_vector_paths_match_the_programme(p):
    rng = np.random.default_rng(2)
    angle = np.linspace(0, 40, 300)
    assert_exact(np.column_stack([np.cos(angle), np.sin(angle)]), p)
    assert_exact(rng.normal(size=(300, 3)).cumsum(axis=0), p)
    assert_exact(rng.integers(-1, 2, size=(300, 2)).cumsum(axis=0), p)


def test_a_tiny_vector_path_does_not_underflow():
    assert eq.p_variation([[0, 0], [3e-200, 4e-200]], 1.5, batch=False) == pytest.approx(
        5e-200**1.5, rel=1e-12, abs=0
    )


def test_a_partition_does_not_depend_on_units():
    path = np.array([0, 3, 2.5, 5, 1, 2, -1])
    for unit in (1e-300, 1.0, 1e300):
        assert eq.p_variation_partition(path * unit, 2).tolist() == [0, 3, 6]


def test_a_batch_gives_each_path_its_own_value():
    paths = np.random.default_rng(3).normal(size=(600, 1000)).cumsum(axis=1)
    singles = [eq.p_variation(path, 2.3) for path in paths]
    assert eq.p_variation(paths, 2.3, batch=True).tolist() == singles
    assert eq.p_variation(paths[:, :, None], 2.3).tolist() == singles


@pytest.mark.parametrize("path", [[], [4.0], [2, 2, 2, 2]])
@pytest.mark.parametrize("p", [0.5, 2])
def test_empty_one_point_and_constant_paths_have_none(path, p):
    assert eq.p_variation(path, p) == 0


def test_every_kind_of_array_gives_the_same_value():
    path = np.array([0, 120, 100, 127, -128, -128, 3, -1])
    frozen = path.astype(float)
    frozen.flags.writeable = False
    strided = np.repeat(frozen, 2)[::2]
    for array in (path.astype(np.int8), path.astype(np.float32), frozen, strided, path[:, None]):
        assert eq.p_variation(array, 2) == 127**2 + 255**2 + 131**2 + 4**2


@pytest.mark.parametrize(
    ("path", "p", "cause"),
    [
        ([0, np.nan], 2, "NaN at index 1"),
        ([0, -np.inf], 2, "infinity"),
        ([0, 1], 0, "p must be one positive"),
        ([0, 1], np.inf, "p must be finite"),
        ([0, 1e200], 2, "overflows"),
        (np.zeros((3, 4)), 2, "batch=True for 3 real paths"),
        (5.0, 2, "one path"),
    ],
)
def test_bad_input_is_refused_by_name(path, p, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.p_variation(path, p)
