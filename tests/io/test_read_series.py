"""read_series on files as people and programs write them."""

import bz2
import gzip
import io
import lzma
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqfree as eq

NAN = math.nan
CLEAN = "time,x,y\n0.5,1.25,-2.5\n0.75,1300.5,4.5\n1.0,-0.125,6.0\n1.25,7.5,8.25\n"
VALUES = [[1.25, -2.5], [1300.5, 4.5], [-0.125, 6.0], [7.5, 8.25]]
SEMICOLONS = CLEAN.replace(",", ";")
SPACED = CLEAN.replace(",", "  ")
SPELLINGS = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.replace("1300", "1\N{NO-BREAK SPACE}300")
    .replace(",", ";")
    .encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": SPACED,
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": "sep=;\n" + SEMICOLONS.replace(".", ","),
    "decimal commas and spaces": SPACED.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1300", "1.300"),
    "thousands commas": CLEAN.replace("1300.5", '"1,300.5"'),
    "Fortran": SPACED.replace("1300.5", "1.3005D+03"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "capitals": CLEAN.upper(),
    "title": 'Run 12 "of 2024,,\nExported,2024-01-31\n,,\n' + CLEAN,
    "units row": CLEAN.replace("y\n", "y\ns,m,m/s\n"),
    "group names": "Clock,Position,\n" + CLEAN,
    "commented header": "# made by sim 2.1\n# " + SPACED,
    "empty rows": CLEAN.replace("4.5\n", "4.5\n\n,,\n# resumed\n") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "text column": CLEAN.replace("\n", ",Zürich 12\n"),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "data.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return eq.read_series(tmp_path / "data.txt", **options)

    return write_and_read


def column(times, header="time,x"):
    return "\n".join([header, *(f"{time},{row % 3}.5" for row, time in enumerate(times))])


def labels(series):
    return [variable.label for variable in series.variables]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_series(read, spelling):
    series = read(SPELLINGS[spelling])
    assert series.values.tolist() == VALUES
    assert (series.dt, series.start) == (0.25, 0.5)
    assert [variable.name.lower() for variable in series.variables] == ["x", "y"]


def test_small_numbers_written_in_full_keep_every_digit(read):
    values = [1.2345678901234567e-11, 1.2e-19, 0.1 + 0.2]
    text = "\n".join(map(np.format_float_positional, values))
    assert read(f"x\n{text}").values[:, 0].tolist() == values


def test_three_centuries_of_dates_are_read(read):
    series = read(column(f"{year}-01-01" for year in range(1700, 2025)))
    assert (len(series.values), series.dt, series.origin) == (325, 365.25, "1700-01-01")


def test_a_small_file_takes_little_memory(read):
    read(CLEAN)
    tracemalloc.start()
    try:
        read(CLEAN)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_an_array_with_a_damaged_header_is_refused(read):
    file = io.BytesIO()
    np.save(file, np.arange(20.0))
    with pytest.raises(eq.InputError, match="not a whole array"):
        read(file.getvalue().replace(b"}", b"("))


@pytest.mark.parametrize(("ending", "library"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_unless_cut_short(tmp_path, ending, library):
    path = tmp_path / f"data.csv.{ending}"
    path.write_bytes(library.compress(CLEAN.encode()))
    assert eq.read_series(path).values.tolist() == VALUES
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(eq.InputError, match="ended before"):
        eq.read_series(path)


def test_numpy_and_pandas_files_keep_every_bit(tmp_path):
    values = np.random.default_rng(0).normal(size=(500, 2))
    timed = np.column_stack([3 + 0.1 * np.arange(500), values])
    np.save(tmp_path / "bare.npy", values)
    np.save(tmp_path / "timed.npy", timed)
    np.savetxt(tmp_path / "bare.txt", values)
    np.savetxt(tmp_path / "timed.txt", timed)
    pd.DataFrame(timed, columns=["t", "a", "b"]).to_csv(tmp_path / "timed.csv")
    pd.DataFrame(values).to_csv(tmp_path / "indexed.csv")
    pd.DataFrame(values).to_csv(tmp_path / "bare.csv", index=False)
    np.savetxt(tmp_path / "timed.dat", np.column_stack([range(500), values, timed[:, 0]]))
    for path in tmp_path.iterdir():
        series = eq.read_series(path)
        np.testing.assert_array_equal(series.values, values)
        assert series.dt == {"bare": None, "timed": 0.1, "indexed": 1}[path.stem]


def test_a_lone_zero_is_a_header_only_as_pandas_writes_it(read):
    path = np.append(0, np.random.default_rng(0).normal(size=50).cumsum())
    assert len(read("\n".join(f"{x:g}" for x in path)).values) == 51
    for values in (path[1:], 300.001 + path[1:].round(2)):
        assert read(pd.Series(values).to_csv(index=False)).values[:, 0].tolist() == list(values)


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(eq.InputError, match="not a whole array of numbers"):
        eq.read_series(tmp_path / "objects.npy")


def test_gromacs_and_plumed_give_names_units_and_periods(read):
    xvg = read(
        '# gmx\n@ xaxis label "Time (ps)"\n@ yaxis label "Angle (degrees)"\n@ s0 legend "phi"\n'
        '@ s1 legend "psi"\n 99.60000 179.5 10\n 99.80000 -178.0 12\n100.00001 171.3 11\n'
    )
    assert xvg.variables == (eq.Variable("phi", "degrees", 360), eq.Variable("psi", "degrees"))
    assert (xvg.dt, xvg.time.unit) == (pytest.approx(0.2, abs=1e-5), "ps")
    head = "#! FIELDS time p.x phi\n#! SET min_phi -pi\n#! SET max_phi pi\n"
    colvar = read(f"{head} 0.0 1.5 3.1\n 2.0 1.6 -3.1\n{head} 4.0 1.4 3.0\n")
    assert colvar.variables == (eq.Variable("p.x"), eq.Variable("phi", period=math.tau))
    assert colvar.to_frame().loc[4.0].tolist() == [1.4, 3.0]


def test_columns_are_chosen_by_name_in_any_case_or_by_position(read):
    assert labels(read(CLEAN, columns=["Y", 1])) == ["y", "x"]
    assert labels(read(CLEAN, time=False)) == ["time", "x", "y"]
    assert labels(read("T (K),Time [s]\n300.5,0\n299.5,2\n301.5,4")) == ["T (K)"]
    assert read("x,when\n3.5,0\n1.5,2\n2.5,4", time="when").dt == 2
    with pytest.raises(eq.InputError, match="Did you mean 'x'"):
        read(CLEAN, columns="xx")


def test_missing_rows_and_cells_are_gaps(read):
    series = read("t,x\n0,1.5\n0.1,\n0.2,n/a\n0.3,-999\n0.6,2.5\n0.7,3.5", missing=-999)
    np.testing.assert_array_equal(series.values[:, 0], [1.5, *[NAN] * 5, 2.5, 3.5])
    np.testing.assert_array_equal(read("x\nNaN\n1.5\n#N/A\n2").values[:, 0], [NAN, 1.5, NAN, 2])


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%Y%m%d"),
        *("%d %b %Y", "%d-%b-%y", '"%B %d, %Y"', "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_in_any_form_count_days(read, form):
    series = read(
        column(pd.date_range("1984-05-01", periods=40).delete(7).strftime(form), "Date,x")
    )
    assert (series.dt, series.start, series.origin) == (1, 0, "1984-05-01")
    assert np.flatnonzero(np.isnan(series.values)).tolist() == [7]


def test_months_hours_and_clock_changes_are_even(read):
    for frequency in ("MS", "ME"):
        months = read(column(pd.date_range("2020-01-01", periods=30, freq=frequency).date))
        assert (months.dt, len(months.values)) == (365.25 / 12, 30)
    split = read("Year,Month,x\n2023,11,1.5\n2023,12,2.5\n2024,2,3.5\n2024,3,4.5")
    assert (split.origin, labels(split), len(split.values)) == ("2023-11-01", ["x"], 5)
    assert read(column(["dec 2023", "JAN 2024", "Feb 2024"])).dt == 365.25 / 12
    hours = pd.date_range("2024-10-27", periods=8, freq="h", tz="Europe/Berlin")
    assert read(column(hours)).dt == 1 / 24
    assert read("2024-01-31 23:00:00 1.5\n2024-02-01 00:00:00 2.5").dt == 1 / 24
    assert read(column(["12:00:00.5", "12:00:01", "12:00:01.5"])).dt == 0.5


def test_an_ambiguous_date_order_is_refused_until_given(read):
    text = column([f"01/{k:02}/2024" for k in range(1, 13)])
    with pytest.raises(eq.InputError, match=r"line 3.*'01/02/2024' is ambiguous.*dayfirst"):
        read(text)
    assert (read(text, dayfirst=False).dt, read(text, dayfirst=True).dt) == (1, 365.25 / 12)


def test_rounded_times_are_even(read):
    frames = read(column([f"{k / 30:.2f}" for k in range(3000) if not 50 < k < 900]))
    assert (frames.dt, len(frames.values)) == (pytest.approx(1 / 30, rel=1e-4), 3000)
    single = read(column([f"{t:.5f}" for t in (1e5 + 0.2 * np.arange(900)).astype(np.float32)]))
    assert single.dt == 0.2


def test_series_that_run_backwards_come_out_earliest_first(read):
    ages = read("Age_BP,x\n100,1.5\n110,2.5\n130,3.5")
    np.testing.assert_array_equal(ages.values[:, 0], [3.5, NAN, 2.5, 1.5])
    assert (ages.start, ages.dt, ages.time.name) == (-130, 10, "-Age_BP")
    assert read(column([2, 1, 0]), reverse=True).values[:, 0].tolist() == [2.5, 1.5, 0.5]


def test_one_column_with_decimal_commas(read):
    for text, options in (("x\n12,5\n11,25", {}), ("12,5\n11,25", {"decimal": ","})):
        assert read(text, **options).values.tolist() == [[12.5], [11.25]]
    assert read("a,b\n12,5\n11,25").values.tolist() == [[12, 5], [11, 25]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (column([0, 1, 2, 3.5, 4.5]), "line 5.*unevenly spaced"),
        (column([0, 10, 20, 31, 40, 50]), "line 5.*unevenly spaced"),
        (column(np.arange(1, 200) ** 1.02), "unevenly spaced"),
        (column(np.arange(30) ** 1.5, ""), "unevenly spaced"),
        (column([*range(30), *range(30, 90, 2)]), "line 33.*step is 2 times as long"),
        (column([0, 1, 2] * 9, "frame,x"), "line 5.*goes backwards"),
        (column([0, 1, 1, 2]), "line 4.*repeats the time on line 3"),
        (column([*range(20), *range(20)], "# runs"), "line 22.*goes backwards"),
        (column([3, 2, 1]), "backwards throughout.*reverse=True"),
        (column([0, 1, 2, 1e12]), "line 5.*follows a gap"),
        (column([0, "", 2]), "line 3.*time should be"),
        (column(["2024-01-30", "2024-01-31", "2024-01-32"]), "line 4.*not a date"),
        (CLEAN.replace("1.25,-", "about 1.25,-"), "line 2, column x: 'about 1.25'"),
        (CLEAN.replace("\n1.0,-0.125", "\n\n# note\n1.0,(0.125)"), r"line 6.*'\(0.125\)'"),
        (CLEAN.replace("6.0", "inf"), "line 4.*not a finite number"),
        (CLEAN.replace("6.0", "-999"), "line 4.*missing=-999"),
        ("title\n" + CLEAN.replace("6.0", "6.0,1"), "Expected 3 fields in line 5, saw 4"),
        (SPACED.replace("-0.125", ""), "line 4 has fewer than 3 values"),
        ("name,x\na,1.5\nb,2.5\nTotal,4.0", "line 4 sums up"),
        ("x\n#DIV/0!\n2.5\n3.5\n", "line 2.*not a finite number"),
        ("x\nabout 1.5\n2.5\n3.5\n", "line 2.*not a finite number"),
        ("x\n1.5\n2.5\n\n3.5\n", "line 4 is empty"),
        ("t;x\n1;1,500\n2;2,250\n", "line 2: '1,500' is ambiguous"),
        ("t;x\n1;950\n2;2.250\n", "line 3: '2.250' is ambiguous"),
        ("12,5\n11,25\n", "ambiguous.*decimal=','"),
        ("time,x\n", "no rows of numbers"),
        (b"", "no rows of numbers"),
        (CLEAN.encode("utf-32"), "neither text"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else None,
)
def test_a_fault_is_named_with_its_line(read, text, cause):
    with pytest.raises(eq.InputError, match=rf"data\.txt: .*{cause}"):
        read(text)


WORDS = ["time", "x", "1", "2", "0.5", "-3,5", "1e999", "", "nan", '"', "#", "2024-01-31", "12:30"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=6), st.sampled_from(",; \t"))
def test_any_text_gives_a_series_or_an_input_error(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("\n".join(map(separator.join, rows)))
    try:
        series = eq.read_series(path)
    except eq.InputError:
        return
    assert series.values.shape[1] == len(series.variables)
    assert np.isfinite(series.values).any(axis=0).all()
