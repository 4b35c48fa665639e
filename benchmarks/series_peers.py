"""fit_series beside four peers with their defaults: errors, or the time at 1e7 samples.

A peer that needs a model is given the true one: a cubic for the wells, a line for OU.
"""

import argparse
import contextlib
import io
import time
import warnings

import numpy as np
from series_cases import CASES, driven, ou

import eqfree as eq


def ours(x, dt, degree, points):
    field = eq.fit_series(x, dt, degree=1 if degree == 1 else None)
    return field.drift(points).value.ravel(), field.diffusion(points).value.ravel()


def kramersmoyal(x, dt, degree, points, **options):
    from kramersmoyal import km

    moments, edges = km(x, **options)
    return [np.interp(points, edges[0], order * moments[order] / dt) for order in (1, 2)]


def kramersmoyal_two_moments(*arguments):
    """Its default is four moments, of which drift and diffusion need two."""
    return kramersmoyal(*arguments, powers=2)


def pydaddy(x, dt, degree, points):
    from pydaddy import Characterize

    fitted = Characterize([x], t=dt, show_summary=False)
    return fitted.fit("F", order=degree)(points), fitted.fit("G", order=2)(points)


def force_inference(x, dt, degree, points):
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to

    fitted = OverdampedLangevinInference(TrajectoryCollection.from_arrays(X=x[:, None], dt=dt))
    fitted.compute_diffusion_constant()
    fitted.infer_force_linear(monomials_up_to(order=degree, dim=1, rank="vector"))
    return np.ravel(fitted.force_inferred(points[:, None])), 2 * fitted.diffusion_average.item()


def pymle(x, dt, degree, points):
    from pymle.core.Model import Model1D
    from pymle.core.TransitionDensity import EulerDensity, ExactDensity
    from pymle.fit.AnalyticalMLE import AnalyticalMLE
    from pymle.models.OrnsteinUhlenbeck import OrnsteinUhlenbeck

    class Cubic(Model1D):
        def drift(self, x, t):
            return np.polyval(self._params[:4], x)

        def diffusion(self, x, t):
            return self._params[4] + 0 * x

    model = OrnsteinUhlenbeck() if degree == 1 else Cubic()
    density = ExactDensity(model) if degree == 1 else EulerDensity(model)
    guess = [1.0, 0.0, 0.4] if degree == 1 else [-0.5, 0.0, 0.5, 0.0, 0.4]
    bounds = [(0.01 if degree == 1 else -5, 5), *[(-5, 5)] * (len(guess) - 2), (0.01, 2)]
    model.params = AnalyticalMLE(x, bounds, dt, density).estimate_params(np.array(guess)).params
    return model.drift(points, 0.0), model.diffusion(points, 0.0) ** 2


TOOLS = (ours, kramersmoyal, pydaddy, force_inference, pymle)


def compare(case, repeats, tools, mean=0.0):
    print(
        f"\n{case.name}, dt {case.dt}, mean {mean}, {repeats} repeats\n"
        f"{'':18}drift RMSE  diffusion RMSE"
    )
    degree = 1 if case.name.startswith("OU") else 3
    series = [case.make(np.random.default_rng([0, repeat])) for repeat in range(repeats)]
    for tool in tools:
        squares = []
        for x in series:
            with (
                contextlib.redirect_stdout(io.StringIO()),
                contextlib.redirect_stderr(io.StringIO()),
            ):
                drift, diffusion = tool(x + mean, case.dt, degree, case.points + mean)
            errors = drift - case.drift, diffusion / case.diffusion - 1
            squares.append([np.mean(np.square(error)) for error in errors])
        drift, diffusion = np.sqrt(np.mean(squares, axis=0))
        print(f"{tool.__name__:18}{drift:10.4f}{diffusion:16.2%}", flush=True)


def speed():
    rng = np.random.default_rng(0)
    series = {
        "OU": (ou(rng, 0.01, 10**7), 0.01),
        "well, eps 0.1": (driven(rng, 0, 0.7, 0.1, 0.002, 10**7, 1), 0.002),
    }
    for name, (x, dt) in series.items():
        for tool in (ours, kramersmoyal, kramersmoyal_two_moments):
            seconds = []
            for _ in range(4):
                began = time.perf_counter()
                tool(x, dt, None, np.zeros(1))
                seconds.append(time.perf_counter() - began)
            print(f"{name:16}{tool.__name__:26}{min(seconds):6.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--well-repeats", type=int, default=3)
    parser.add_argument("--ou-repeats", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.speed:
        speed()
    else:
        for case in CASES:
            if case.name in ("well, eps 0.05", "well, eps 0.1") and arguments.well_repeats:
                compare(case, arguments.well_repeats, TOOLS)
            elif case.name in ("OU, 1e5 samples", "OU, 2000 samples", "OU, 2e4 samples"):
                compare(case, arguments.ou_repeats, TOOLS)
                if case.name == "OU, 1e5 samples" and case.dt == 0.01:
                    # PyDaddy sets small coefficients to zero, which is right only at mean 0.
                    compare(case, arguments.ou_repeats, TOOLS, mean=1.0)
