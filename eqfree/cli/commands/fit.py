"""``eqfree fit``."""

import argparse
import re
import sys
from typing import Any

import attrs

import eqfree as eq
from eqfree.cli.output import add_output_options, report
from eqfree.core.errors import InputError
from eqfree.core.files import as_path

DAYS = {"s": 1 / 86_400, "min": 1 / 1440, "h": 1 / 24, "d": 1, "month": 365.25 / 12, "year": 365.25}
# The reader's messages name its keywords, which have other spellings here.
OPTIONS = {
    "decimal=','": "--decimal ,",
    "decimal='.'": "--decimal .",
    "dayfirst=True": "--dayfirst",
    "dayfirst=False": "--no-dayfirst",
    "reverse=True": "--reverse",
    "time=False": "--no-time",
    "missing=": "--missing=",
}


def register(commands: Any) -> None:
    parser = commands.add_parser("fit", help="fit a coarse equation to a recorded series")
    parser.add_argument("file", help="a text table, .xvg, COLVAR or .npy file, perhaps compressed")
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--columns",
        "--column",
        nargs="+",
        action="extend",
        type=_column,
        metavar="COLUMN",
        help="names, or positions from 0; by default all but the time",
    )
    add("--time", type=_column, metavar="COLUMN", help="the time column, if it is not found")
    add("--no-time", dest="time", action="store_const", const=False, help="no column is the time")
    add("--dt", type=float, help="the time between rows, for a file with no time column")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--dayfirst", action=argparse.BooleanOptionalAction, help="the order within dates")
    add("--reverse", action="store_true", help="the latest row comes first")
    add("--missing", type=float, metavar="NUMBER", help="what marks a missing value")
    add = parser.add_argument_group("a diffusion (the default)").add_argument
    add("--degree", type=int, help="the drift's polynomial degree; by default the data choose")
    add("--angle", type=float, metavar="TURN", help="the columns are angles, with 360, say, a turn")
    add = parser.add_argument_group("a periodic fractional Ornstein-Uhlenbeck process").add_argument
    add("--period", help="in the file's time unit; for dates in days, or as 24h, 12month or 1year")
    add("--harmonics", type=int, help="of the forcing; by default 1")
    add("--hurst", type=float, help="a known Hurst exponent")
    add("--sigma", type=float, help="a known noise strength")
    add("--trend", action="store_const", const=True, help="add a linear trend to the drift")
    add_output_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    for file in filter(None, (arguments.plot, arguments.save)):
        if as_path(file).resolve() == as_path(arguments.file).resolve():
            raise InputError(f"Writing {file} would overwrite the data. Choose another name.")
    periodic = arguments.period is not None
    if stray := _given(arguments, "degree angle" if periodic else "harmonics hurst sigma trend"):
        raise InputError(f"--{min(stray)} {'cannot go with' if periodic else 'needs'} --period.")
    report(arguments, lambda: (_fit_periodic if periodic else _fit_diffusion)(arguments))


def _column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text


def _given(arguments: argparse.Namespace, names: str) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in names.split()}
    return {name: value for name, value in values.items() if value is not None}


def _read(arguments: argparse.Namespace) -> Any:
    """Read the file, and settle its ``dt`` and ``start``."""
    from eqfree.io.tables import names

    options = _given(arguments, "columns time decimal dayfirst reverse missing")
    try:
        series = eq.read_series(arguments.file, **options)
    except InputError as error:
        spelt = re.sub("|".join(map(re.escape, OPTIONS)), lambda name: OPTIONS[name[0]], str(error))
        raise InputError(spelt) from None
    print(series, end="\n\n", file=sys.stderr)
    if arguments.dt is None:
        if series.dt is None:
            raise InputError("No time column was found. Name it with --time, or give --dt.")
        return series
    if series.time is None or series.dt is None:
        return attrs.evolve(series, dt=arguments.dt, start=0.0)
    if names.time_rank(series.time.name) == names.COUNTER and series.dt == 1:
        return attrs.evolve(series, dt=arguments.dt, start=series.start * arguments.dt)
    if abs(arguments.dt - series.dt) > 1e-3 * series.dt:
        raise InputError(
            f"--dt is {arguments.dt:g}, but the time column has steps of {series.dt:g}. To ignore "
            "that column, give --no-time and --columns."
        )
    return series


def _fit_diffusion(arguments: argparse.Namespace) -> "eq.CoarseField":
    series = _read(arguments)
    variables = series.variables
    if arguments.angle is not None:
        variables = [attrs.evolve(variable, period=arguments.angle) for variable in variables]
    return eq.fit_series(series.values, series.dt, degree=arguments.degree, variables=variables)


def _fit_periodic(arguments: argparse.Namespace) -> Any:
    series = _read(arguments)
    if len(series.variables) > 1:
        listed = ", ".join(variable.name for variable in series.variables)
        raise InputError(f"--period fits one variable. Choose it with --columns, from: {listed}.")
    return eq.fit_periodic_fou(
        series.values,
        series.dt,
        period=_period(arguments.period, dated=series.origin is not None),
        t0=series.start,
        variables=series.variables,
        **_given(arguments, "harmonics hurst sigma trend"),
    )


def _period(text: str, dated: bool) -> float:
    match = re.fullmatch(rf"(\d*\.?\d+(?:e[-+]?\d+)?) *(?:({'|'.join(DAYS)})(?:ay|our)?s?)?", text)
    if match is None or (match[2] and not dated):
        raise InputError(
            f"--period takes a positive number in the file's time unit, not {text!r}. Where the "
            f"times are dates, it may end in one of: {', '.join(DAYS)}."
        )
    return float(match[1]) * DAYS.get(match[2], 1)
