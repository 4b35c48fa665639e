"""The compiled regression core, against its definitions written out in plain NumPy."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.special import eval_legendre

import eqfree as eq
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.basis import monomial_powers
from eqfree.core.spectrum import DRAWS, perturbed_eigenvalues
from eqfree.estimators.diffusion.displacement import mean_square_displacement, slope_of_each
from eqfree.estimators.drift.groups import Terms, dense_labels, group_sums
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import compensate, path_integrals, regress_on_paths
from eqfree.estimators.drift.regression import MOST_BLOCKS, Undetermined, solve_rows


def by_powers(basis, x):
    return (((x - basis.centre) / basis.scale)[..., None, :] ** basis.powers).prod(axis=-1)


def refitted(instruments, regressors, responses, blocks):
    """Return the coefficients and their jackknife deviations, by fitting again and again."""

    def fit(rows):
        return np.linalg.solve(
            instruments[rows].T @ regressors[rows], instruments[rows].T @ responses[rows]
        )

    count = blocks.max() + 1
    others = np.array([fit(blocks != block) for block in range(count)])
    return fit(blocks >= 0), (others - others.mean(axis=0)) * np.sqrt(1 - 1 / count)


def random_walks(count, dimension, rng):
    times = np.cumsum(rng.uniform(0.1, 0.3, 12))
    return eq.Bursts(times, 5 + rng.normal(0, 0.2, (count, 12, dimension)).cumsum(axis=1))


@pytest.mark.parametrize(("count", "dimension"), [(1, 1), (5, 2), (32, 2), (101, 3)])
def test_integrals_along_paths_are_the_trapezoid_rule(count, dimension):
    rng = np.random.default_rng(1)
    bursts = random_walks(count, dimension, rng).window(1, None, 2)
    basis = Monomials(
        np.full(dimension, 5.0), rng.uniform(1, 2, dimension), monomial_powers(dimension, 4, 3)
    )
    weights = rng.normal(size=(len(basis.powers), dimension))
    running = cumulative_trapezoid(by_powers(basis, bursts.paths), bursts.times, axis=1, initial=0)
    for same in (basis, lambda x: by_powers(basis, x)):
        np.testing.assert_allclose(path_integrals(bursts, same), running[:, -1], atol=1e-12)
        left = compensate(bursts, same, weights).paths
        np.testing.assert_allclose(left, bursts.paths - running @ weights, atol=1e-12)
    np.testing.assert_allclose(basis(bursts.paths), by_powers(basis, bursts.paths), atol=1e-13)


@pytest.mark.parametrize(
    ("rows", "functions", "clusters"), [(90, 12, 30), (900, 3, 300), (200, 9, 20)]
)
def test_jackknife_equals_refitting_in_any_units(rows, functions, clusters):
    rng = np.random.default_rng(2)
    instruments = rng.normal(size=(rows, functions))
    regressors = instruments + 0.5 * rng.normal(size=instruments.shape)
    responses = rng.normal(size=(rows, 2))
    labels = dense_labels(rng.integers(clusters, size=rows))
    values, deviations = refitted(instruments, regressors, responses, labels % MOST_BLOCKS)
    units = np.geomspace(1e-20, 1e20, functions)
    fit = solve_rows(instruments * units[::-1], regressors * units, responses, labels)
    np.testing.assert_allclose(fit.values * units[:, None], values, atol=1e-11)
    np.testing.assert_allclose(fit.deviations * units[:, None], deviations, atol=1e-11)


def test_a_coefficient_that_rests_on_one_cluster_is_undetermined():
    labels = np.arange(60) // 3
    regressors = np.column_stack([np.ones(60), 0.3 + 0.7 * (labels == 4)])
    with pytest.raises(Undetermined):
        solve_rows(regressors, regressors, np.sin(labels)[:, None], labels)


def test_summing_lone_bursts_and_averaging_twins_leaves_the_fit_unchanged():
    rng = np.random.default_rng(3)
    count = 1500
    starts = np.repeat([[0.0], [1.0], [2.0]], count // 3, axis=0)
    paths = starts[:, None] + rng.normal(0, 0.1, (2, count, 5, 1)).cumsum(axis=2)
    basis = Monomials(np.ones(1), np.ones(1), monomial_powers(1, 2))
    integrals = np.trapezoid(by_powers(basis, paths), axis=2).mean(axis=0)
    moves = paths[:, :, -1] - paths[:, :, 0]
    blocks = np.arange(count) % MOST_BLOCKS
    values, deviations = refitted(by_powers(basis, starts), integrals, moves.mean(axis=0), blocks)
    order = rng.permutation(2 * count)
    groups = np.tile(7 * np.arange(count), 2)
    bursts = eq.Bursts(range(5), np.vstack(paths), np.tile(starts, (2, 1)), groups).select(order)
    assert len(Terms.of(bursts).starts) == 3 * MOST_BLOCKS
    fit = regress_on_paths(bursts, basis, np.vstack(moves)[order])
    np.testing.assert_allclose(fit.values, values, atol=1e-12)
    np.testing.assert_allclose(fit.deviations, deviations, atol=1e-12)


def test_twins_are_found_however_far_apart_in_a_large_group():
    starts = np.tile(np.arange(100.0), 4)
    bursts = eq.Bursts([0, 1], np.zeros((400, 2)), starts, np.arange(400) // 200)
    terms = Terms.of(bursts)
    np.testing.assert_array_equal(terms.sums(starts[:, None]).ravel(), starts[:200])


def test_labels_and_sums_follow_the_sorted_groups():
    groups = np.array([9, -3, 2**61, 9, -3])
    assert dense_labels(groups).tolist() == [1, 0, 2, 1, 0]
    assert group_sums(np.arange(5), dense_labels(groups)).tolist() == [5, 3, 2]
    paths = 1e15 + np.arange(20.0).reshape(5, 2, 2) ** 2
    moves = group_sums(paths, dense_labels(groups), from_start=True)
    assert moves[0].tolist() == [[0, 0], [6**2 - 4**2 + 18**2 - 16**2, 7**2 - 5**2 + 19**2 - 17**2]]


def test_displacements_are_means_of_squared_increments():
    paths = random_walks(7, 2, np.random.default_rng(4)).paths
    moves = {lag: paths[:, lag:] - paths[:, :-lag] for lag in (2, 4, 11)}
    squares = [np.square(move).mean(axis=(0, 1)) for move in moves.values()]
    np.testing.assert_allclose(mean_square_displacement(paths, np.array([*moves])), squares)
    crossed = [(moves[lag][..., 0] * moves[lag][..., 1]).mean(axis=1) for lag in (2, 4)]
    np.testing.assert_allclose(slope_of_each(paths, 2, 0.5)[:, 0, 1], crossed[1] - crossed[0])


@pytest.mark.parametrize("matrix", [[[-2.0]], [[1, 3], [-2, 0.5]], [[-1e3, 3], [2, -0.1]]])
def test_perturbed_eigenvalues_of_small_matrices_are_lapacks(matrix):
    matrix = np.array(matrix)
    sizes = np.random.default_rng(0).standard_normal((DRAWS, 1, 1))
    _, draws = perturbed_eigenvalues(matrix, np.ones((1, *matrix.shape)))
    np.testing.assert_allclose(
        np.sort(draws), np.sort(np.linalg.eigvals(matrix + sizes)), atol=1e-11
    )


def test_a_hierarchy_along_paths_is_its_legendre_products():
    rng = np.random.default_rng(5)
    bursts = random_walks(300, 2, rng)
    terms = np.array([[0, 0], [2, 0], [1, 3]])
    basis = Hierarchy(np.array([3.0, 4.0]), np.array([7.0, 8.0]), np.zeros(2, bool), terms)
    values = eval_legendre(terms, ((bursts.paths - [5, 6]) / 2)[:, :, None]).prod(axis=-1)
    running = cumulative_trapezoid(values, bursts.times, axis=1, initial=0)
    weights = rng.normal(size=(3, 2))
    np.testing.assert_allclose(path_integrals(bursts, basis), running[:, -1], atol=1e-12)
    left = compensate(bursts, basis, weights).paths
    np.testing.assert_allclose(left, bursts.paths - running @ weights, atol=1e-12)
