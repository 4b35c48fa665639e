"""Arguments as users hold them."""

import numpy as np
import pandas as pd
import pytest

import eqfree as eq
from eqfree.core.inputs import as_count, as_floats


@pytest.mark.parametrize(
    "values", [np.ma.masked_equal([1, -999, 3], -999), pd.Series([1, None, 3], dtype="Int64")]
)
def test_a_masked_entry_is_a_gap_and_never_a_number(values):
    np.testing.assert_array_equal(as_floats(values, "x", gaps=True), [1, np.nan, 3])
    with pytest.raises(eq.InputError, match="NaN at index 1"):
        as_floats(values, "x")


@pytest.mark.parametrize(
    "times", [np.timedelta64(1, "D"), pd.date_range("2024", periods=3), pd.to_timedelta(["1h"])]
)
def test_dates_and_durations_are_not_read_in_whatever_unit_they_are_held(times):
    with pytest.raises(eq.InputError, match="dates or durations"):
        as_floats(times, "times")


@pytest.mark.parametrize(
    "count", [10**400, np.inf, np.nan, 2.5, True, "3"], ids=lambda n: str(n)[:5]
)
def test_what_is_no_count_is_refused(count):
    with pytest.raises(eq.InputError, match=r"^n "):
        as_count(count, "n")
