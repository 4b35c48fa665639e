"""Time read_series beside a bare pandas.read_csv, which is told the layout and checks nothing."""

import pathlib
import tempfile
import timeit

import numpy as np
import pandas as pd

import eqfree as eq
from eqfree.core.text import table

ROWS = 1_000_000


def main() -> None:
    x = np.random.default_rng(0).normal(size=ROWS).round(6)
    steps = pd.DataFrame({"t": np.arange(ROWS) / 100, "x": x})
    dates = pd.DataFrame({"t": pd.date_range("2000-01-01", periods=ROWS, freq="min"), "x": x})
    cases = {
        "numbers": (steps, {}, {}),
        "decimal commas": (steps, {"sep": ";", "decimal": ","}, {}),
        "dates": (dates, {}, {"parse_dates": ["t"]}),
    }
    rows = [("file", "read_series", "read_csv")]
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "series.csv")
        for name, (frame, layout, extra) in cases.items():
            frame.to_csv(path, index=False, **layout)
            told = layout | extra
            calls = (lambda: eq.read_series(path), lambda told=told: pd.read_csv(path, **told))
            seconds = [min(timeit.repeat(call, number=1, repeat=2)) for call in calls]
            rows.append((name, *(f"{figure:.2f}" for figure in seconds)))
    print(table(f"Seconds for {ROWS:,} rows", rows))


if __name__ == "__main__":
    main()
