"""Coverage, refusals and cost of every driver and estimator, on every model that it applies to."""

import argparse
import re

import calibration_drivers
import calibration_estimators
import calibration_faint
from calibration_scores import tally

COLUMNS = "Method", "Model", "Runs", "Coverage", "Far out", "Refused", "Micro time", "CPU s"


def chosen_cells(method, model):
    sources = calibration_drivers, calibration_estimators, calibration_faint
    cells = [cell for source in sources for cell in source.cells()]
    methods = list(dict.fromkeys(cell.method for cell in cells))
    cells = [c for c in cells if re.fullmatch(method, c.method) and re.search(model, c.name)]
    return sorted(cells, key=lambda cell: methods.index(cell.method)), methods


def print_row(entries):
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default=".*", help="a name, or a regular expression")
    parser.add_argument("--model", default="", help="part of a name, or a regular expression")
    parser.add_argument("--seconds", type=float, default=5, help="CPU time for each row")
    parser.add_argument("--repeats", type=int, help="runs in each row, in place of --seconds")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--explain", action="store_true", help="list refused and far-out runs")
    arguments = parser.parse_args()
    cells, methods = chosen_cells(arguments.method, arguments.model)
    if not cells:
        parser.error(f"No row matches. The methods are {', '.join(methods)}.")
    least, most = (arguments.repeats,) * 2 if arguments.repeats else (5, 200)
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for cell in cells:
        result = tally(cell, arguments.seed, least, most, arguments.seconds)
        print_row([f"`{cell.method}`", cell.name, *result.row()])
        if arguments.explain:
            for seed, note in [*result.gross.items(), *result.refusals.items()]:
                print(f"  seed {seed}: {note}")


if __name__ == "__main__":
    main()
