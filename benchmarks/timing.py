"""Time every public function and command, and print the table of docs/performance.md.

Each case runs in two fresh processes: the first compiles into an empty cache, and the second
finds the kernels there.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from timing_cases import CASES

COLUMNS = "Call", "Usual input", "Empty cache", "Cold", "Small", "Usual", "10x", "MB", "Simulating"
# A warm time is the median over seeds, of which there are as many as fit in this time.
SECONDS, MOST_SEEDS = 0.5, 7


def timed(run, seed):
    """Return the seconds that a call takes, and for a driver the share spent in its sampler."""
    began = time.perf_counter()
    result = run(seed)
    seconds = time.perf_counter() - began
    return seconds, result.seconds / seconds if type(result).__name__ == "Cost" else None


def warm(run):
    results = []
    while len(results) < MOST_SEEDS and sum(seconds for seconds, _ in results) < SECONDS:
        results.append(timed(run, len(results) + 1))
    seconds, shares = zip(*results, strict=True)
    return statistics.median(seconds), shares[0] and statistics.median(shares)


def measure(case, first_only):
    """Time a case in this process."""
    cold, _ = timed(case.make(case.sizes[0]), 0)
    sizes = [] if first_only else [warm(case.make(size)) for size in case.sizes]
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return cold, sizes, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_new_process(index, environment, *flags):
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, os.path.abspath(__file__), "--case", str(index), *flags]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])
    return json.loads(done.stdout)


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.995 else ("ms", 1e3)
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def cells(index, keep_cache):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ({} if keep_cache else {"NUMBA_CACHE_DIR": cache})
        empty = "" if keep_cache else duration(in_new_process(index, environment, "--first")[0])
        cold, sizes, megabytes = in_new_process(index, environment)
    times = [duration(seconds) for seconds, _ in sizes]
    shares = ", ".join(f"{share:.0%}" for _, share in sizes[1:] if share)
    times = times if len(times) > 1 else ["", *times, ""]
    return empty, duration(cold), *times, f"{megabytes:.0f}", shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="picks rows by call and input")
    parser.add_argument("--keep-cache", action="store_true", help="skip the runs that compile")
    parser.add_argument("--case", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--first", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case is not None:
        print(json.dumps(measure(CASES[options.case], options.first)))
        return 0
    print(f"| {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * (len(COLUMNS) - 2)}")
    failed = False
    for index, case in enumerate(CASES):
        if re.search(options.pattern, f"{case.name} {case.label}"):
            try:
                row = cells(index, options.keep_cache)
            except RuntimeError as error:
                row, failed = [str(error)], True
            print(f"| `{case.name}` | {case.label} | {' | '.join(row)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
