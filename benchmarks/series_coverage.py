"""Coverage, error and refusals of fit_series, untuned."""

import argparse
import collections

import numpy as np
from series_cases import CASES, Case

import eqfree as eq


def measure(case: Case, repeats: int, seed: int) -> str:
    scores, lags, refused = [], collections.Counter(), 0
    for repeat in range(repeats):
        values = case.make(np.random.default_rng([seed, repeat]))
        try:
            field = eq.fit_series(values, case.dt, **case.options)
            if case.drift is None:
                continue
            drift, diffusion = field.drift(case.points), field.diffusion(case.points)
        except eq.EqfreeError:
            refused += 1
            continue
        lags[round(field.lag / case.dt)] += 1
        row = []
        for estimate, truth in ((drift, case.drift), (diffusion, case.diffusion)):
            truth = truth.reshape(estimate.shape)
            size = np.abs(truth).max() if estimate is diffusion else 1.0
            error = (estimate.value - truth) / size
            width = np.median(estimate.half_width) / size
            row += [estimate.covers(truth).mean(), error.mean(), np.mean(error**2), width]
        scores.append(row)
    text = f"{case.name:30}{case.dt:<8g}{refused / repeats:8.0%}"
    if not scores:
        return text
    mean, width = np.mean(scores, axis=0), np.median(scores, axis=0)
    return (
        f"{text}{lags.most_common(1)[0][0]:5}  |"
        f"{mean[0]:7.3f}{mean[2] ** 0.5:7.3f}{width[3]:7.3f}  |"
        f"{mean[4]:7.3f}{mean[5]:+7.1%}{mean[6] ** 0.5:7.1%}{width[7]:7.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", type=int, nargs="?", default=100)
    parser.add_argument("name", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'':51}  |{'drift':^21}  |{'diffusion':^28}")
    print(
        f"{'case':30}{'dt':8}{'refused':>8}{'lag':>5}"
        "  | covers   RMSE   band  | covers   bias   RMSE   band"
    )
    for case in CASES:
        if arguments.name in case.name:
            print(measure(case, arguments.repeats, arguments.seed), flush=True)
