import numpy as np
import pytest

from eqfree.coarse.landscape import Line


@pytest.mark.parametrize("slope", [3.0, 2000.0])
def test_logarithmic_integral_of_an_exponential_is_exact_at_any_height(slope):
    x = np.linspace(0, 1, 4097)
    line = Line(x, np.zeros((1, x.size)), np.ones((1, x.size)))
    half_cell = slope * x[1] / 2
    trapezoid = np.log(half_cell / np.tanh(half_cell) / slope)
    expected = slope * x[1:] + np.log(-np.expm1(-slope * x[1:])) + trapezoid
    np.testing.assert_allclose(line.log_integral(slope * x[None])[0, 1:], expected, atol=1e-9)
