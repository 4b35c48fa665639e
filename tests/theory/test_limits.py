import math

import pytest
from scipy.integrate import quad

import eqfree as eq
from eqfree.theory.limits import averaged_limit, homogenised_limit

OU = {"fast_drift": lambda x, y: -y, "fast_noise": lambda x, y: 1.0, "y_range": (-20, 20)}


def test_averaging_takes_gaussian_moments():
    limit = averaged_limit(
        0.7,
        slow_drift=lambda x, y: y**2 - x**3,
        slow_noise=lambda x, y: math.cos(y),
        fast_drift=lambda x, y: x - y,
        fast_noise=lambda x, y: 0.5 * math.sqrt(2),
        y_range=(-50, 50),
    )
    assert limit == pytest.approx((0.49 + 0.25 - 0.343, (1 + math.cos(1.4) / math.e**0.5) / 2))


def test_averaging_over_a_double_well_matches_adaptive_quadrature():
    def moment(power):
        return quad(lambda y: y**power * math.exp(y**2 - y**4 / 2 + 0.6 * y), -9, 9)[0]

    limit = averaged_limit(
        0.3,
        slow_drift=lambda x, y: y,
        slow_noise=lambda x, y: y,
        **OU | {"fast_drift": lambda x, y: y - y**3 + x},
    )
    assert limit == pytest.approx((moment(1) / moment(0), moment(2) / moment(0)))


@pytest.mark.parametrize(
    ("forcing", "expected"),
    [
        (lambda x, y: y**3, (0, 2.75)),
        (lambda x, y: y**2 - 0.5, (0, 0.5)),
        (lambda x, y: x * y, (0.35, 0.49)),
    ],
)
def test_homogenising_matches_hermite_expansions(forcing, expected):
    assert homogenised_limit(0.7, forcing=forcing, **OU) == pytest.approx(expected, abs=1e-6)


def test_a_fast_rate_that_depends_on_x_induces_a_drift():
    # With dy = -k y dt + dV, chi = y / k: the drift is -k' / (2 k^3), the diffusion 1 / k^2.
    fast = OU | {"fast_drift": lambda x, y: -(1 + x**2) * y}
    assert homogenised_limit(1.0, forcing=lambda x, y: y, **fast) == pytest.approx((-1 / 8, 1 / 4))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"forcing": lambda x, y: y**2}, "mean zero"),
        ({"y_range": (-2, 2)}, "Widen y_range"),
        ({"y_range": (-1e6, 1e6)}, "Narrow y_range"),
        ({"fast_noise": lambda x, y: 0.0}, "must not vanish"),
    ],
)
def test_a_system_with_no_limit_is_refused(changes, cause):
    with pytest.raises(eq.InputError, match=cause):
        homogenised_limit(0.0, **{"forcing": lambda x, y: y} | OU | changes)
