"""No answer depends on units, origins, the order of the variables or the workers."""

import inspect
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import eqfree as eq

from .frames import Frame
from .table import DRIVERS, ESTIMATORS, natural_answer

CASES = DRIVERS + ESTIMATORS
# On the same noise, an answer moves by rounding alone. This is a share of its half-width.
ROUNDING = 0.01
# On other noise, two answers lie within four standard errors, or about two half-widths.
HALF_WIDTHS = 2

seeded = settings(max_examples=2, derandomize=True, deadline=None, phases=[Phase.generate])


def far_from_one(least, most):
    """Draw numbers whose exponents, of either sign, lie from ``least`` to ``most``."""
    exponents = st.floats(least, most) | st.floats(-most, -least)
    return exponents.map(lambda exponent: 1.2345 * 10**exponent)


units = far_from_one(3, 30)
shifts = st.floats(123.4, 1e5) | st.floats(-1e5, -123.4)
unequal_units = st.tuples(units, far_from_one(2, 9)).map(lambda pair: (pair[0], pair[0] * pair[1]))


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def half_width(answer):
    return (answer[2] - answer[1]) / 2


def assert_same(case, frame):
    answer, natural = case.answer(frame), natural_answer(case)
    if case.noisy:
        assert (np.abs(answer - natural) <= ROUNDING * half_width(natural)).all(), (answer, natural)
    else:
        assert_consistent(answer, natural)
        assert (half_width(answer) <= 2 * half_width(natural) + 1e-3).all(), (answer, natural)


def assert_consistent(answer, natural):
    reach = HALF_WIDTHS * np.hypot(half_width(answer), half_width(natural))
    assert np.isfinite(reach).all()
    assert (np.abs(answer[0] - natural[0]) <= reach).all(), (answer, natural)


def test_the_table_holds_every_public_driver_and_estimator():
    functions = filter(inspect.isfunction, (getattr(eq, name) for name in eq.__all__))
    layers = "eqfree.drivers.", "eqfree.estimators."
    public = {function.__name__ for function in functions if function.__module__.startswith(layers)}
    assert public - {case.function.__name__ for case in CASES} == set()


@each(CASES)
@seeded
@given(unit=unequal_units, clock=units)
def test_units_of_state_and_time_do_not_matter(case, unit, clock):
    assert_same(case, Frame(unit=unit, clock=clock))


@each(CASES)
@seeded
@given(offset=st.tuples(shifts, shifts), periods=shifts.map(round))
def test_origins_of_state_and_time_do_not_matter(case, offset, periods):
    assert_same(case, Frame(offset=offset, epoch=periods))


@each([case for case in CASES if case.dimension > 1])
@settings(seeded, max_examples=1)
@given(unit=unequal_units)
def test_the_order_of_variables_does_not_matter(case, unit):
    frame = Frame(unit=unit, swapped=True)
    if case in DRIVERS:
        # The starts that a driver chooses meet the noise in another order.
        assert_consistent(case.answer(frame), natural_answer(case))
    else:
        assert_same(case, frame)


@each(CASES)
def test_more_cores_and_threads_give_the_same_bits(case, monkeypatch):
    natural = natural_answer(case)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(5), raising=False)
    with ThreadPoolExecutor(3) as executor:
        compiled = case.model and case.model(Frame()).runs_compiled()
        answer = case.answer(Frame(), workers=None if compiled else executor)
    np.testing.assert_array_equal(answer, natural)


@pytest.fixture(scope="module")
def spawned():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as executor:
        yield executor


@each([case for case in DRIVERS if case.function.__name__ == "find_root" and case.noisy])
def test_spawned_processes_give_the_same_bits(case, spawned):
    natural = natural_answer(case)
    np.testing.assert_array_equal(case.answer(Frame(), workers=spawned), natural)
