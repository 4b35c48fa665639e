"""Closed forms and published estimators, for tests and reproductions."""

from eqfree.theory.limits import averaged_limit, homogenised_limit
from eqfree.theory.p_variation import (
    K1,
    K2,
    E_p,
    K_p,
    c_p,
    optimal_lag,
    p_variation_estimate,
    scale_separation_estimate,
    subsampled_estimate,
    subsampling_mse,
)
from eqfree.theory.periodic_fou import (
    explosive_ratio_cdf,
    fou_autocovariance,
    fou_limit_covariance,
    fou_variance,
    harmonic_variance,
    periodic_mean,
    zeta_series,
)
from eqfree.theory.periodic_fou_published import (
    published_least_squares,
    published_limit_covariance,
    published_ratio_cdf,
    published_zero_mean_variance,
    skorokhod_trace,
)

__all__ = [
    "K1",
    "K2",
    "E_p",
    "K_p",
    "averaged_limit",
    "c_p",
    "explosive_ratio_cdf",
    "fou_autocovariance",
    "fou_limit_covariance",
    "fou_variance",
    "harmonic_variance",
    "homogenised_limit",
    "optimal_lag",
    "p_variation_estimate",
    "periodic_mean",
    "published_least_squares",
    "published_limit_covariance",
    "published_ratio_cdf",
    "published_zero_mean_variance",
    "scale_separation_estimate",
    "skorokhod_trace",
    "subsampled_estimate",
    "subsampling_mse",
    "zeta_series",
]
