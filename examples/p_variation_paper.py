"""Reproduce Papavasiliou's p-variation paper.

It is "Coarse-grained modeling of multiscale diffusions: the p-variation estimates".
Each section prints a claim's prediction beside its measurement, and draws a panel of
figures/p_variation_paper.png. Throughout, sigma = 1 and tau = T / eps^2.
"""

import pathlib

import numpy as np
from matplotlib.figure import Figure

import eqfree as eq
from eqfree.theory import p_variation as paper
from eqfree_models.double_well import DoubleWell

STEP = 0.05  # dt / eps^2
rng = np.random.default_rng(0)


def paths(tau, count, eps=1.0):
    return eq.multiscale_ou_path(round(tau / STEP), STEP * eps**2, eps=eps, size=count, rng=rng)


def show(title, columns):
    print(f"\n{title}")
    for name, values in columns.items():
        print(f"  {name:<30}" + "".join(f"{value:>10.3g}" for value in values))


def plain_quadratic_variation(ax):
    strides = 4 ** np.arange(5)
    homogenised = paths(1000, 50)
    well = DoubleWell(dt=5e-4)  # 0.05 of the fast time
    averaged = eq.Sampler(well, rng=rng).sample(1.0, np.arange(20_001) * well.dt, 50).paths[:, :, 0]
    curves = {
        "homogenisation": [paper.subsampled_estimate(homogenised, STEP, k).mean() for k in strides],
        "averaging": [
            paper.subsampled_estimate(averaged, well.dt, k).mean() / well.sigma**2 for k in strides
        ],
    }
    lags = strides * STEP
    show("Theorems 2.5, 2.6: quadratic variation / sigma^2", {"lag / fast time": lags} | curves)
    for name, curve in curves.items():
        ax.semilogx(lags, curve, "o-", label=name)
    ax.axhline(1, color="grey", linewidth=0.8)
    ax.set(title="Quadratic variation", xlabel="lag / fast time", ylabel="estimate / truth")


def subsampled_drift(ax):
    eps, dt = 0.1, 0.001
    path = eq.multiscale_ou_path(1_000_000, dt, eps=eps, rate=1, rng=rng)
    lags = [0.001, 0.01, 0.03, 0.1, 0.3, 1.0]
    fits = [eq.subsampled_drift(path, dt, basis=[np.negative], lag=lag) for lag in lags]
    rates = np.array([fit.coefficients.value[0] for fit in fits])
    low, high = np.array([[fit.coefficients.low[0], fit.coefficients.high[0]] for fit in fits]).T
    rows = {"lag": lags, "estimate": rates, "interval, low": low, "interval, high": high}
    show("Theorem 2.4: the subsampled estimate of a rate of 1, at eps = 0.1", rows)
    ax.errorbar(lags, rates, [rates - low, high - rates], fmt="o", label="subsampled_drift")
    ax.axhline(1, color="grey", linewidth=0.8)
    ax.set(title="Subsampled drift", xlabel="lag", ylabel="restoring rate", xscale="log")


def subsampling_error(ax):
    tau, strides = 100, np.array([10, 25, 50, 100, 200, 500])
    sample = paths(tau, 4000)
    measured = [np.mean((paper.subsampled_estimate(sample, STEP, k) - 1) ** 2) for k in strides]
    predicted = [paper.subsampling_mse(k * STEP, 1, round(tau / STEP / k)) for k in strides]
    rows = {"lag / eps^2": strides * STEP, "equation 8": predicted, "measured": measured}
    show("Equation 8: mean-square error of subsampling at tau = 100", rows)
    ax.loglog(strides * STEP, predicted, label="equation 8")
    ax.loglog(strides * STEP, measured, "o", label="measured")
    ax.axvline(paper.optimal_lag(tau, 1), color="grey", linestyle=":", label="optimal lag (10)")
    ax.set(title="Error of subsampling", xlabel="lag / eps$^2$", ylabel="mean-square error")


def variation_against_scale(ax):
    scales = [1e-1, 1e-2, 1e-3, 1e-4]
    rows = {"eps": scales}
    for alpha, exponents in ((0.75, (1, 1.25, 1.5)), (1.5, (1,))):
        samples = [
            paths(eps ** (alpha - 2), max(int(2e4 * eps ** (2 - alpha)), 1), eps) for eps in scales
        ]
        for p in exponents:
            name = f"alpha = {alpha}, p = {p}"
            rows[name] = [eq.p_variation(sample, p, batch=True).mean() for sample in samples]
            ax.loglog(scales, rows[name], "o-", label=name)
    show("Theorem 3.1: p-variation over T = eps^alpha", rows)
    ax.set(title="p-variation against scale", xlabel="eps", ylabel="mean $V_p$")


def published_estimator(ax):
    taus = [1, 10, 100, 1000, 10_000]
    samples = [paths(tau, min(400_000 // tau, 4000)) for tau in taus]
    rows = {"tau": taus}
    for p in (1.25, 1.5, 2):
        pairs = zip(samples, taus, strict=True)
        rows[f"p = {p}"] = [paper.p_variation_estimate(x, tau, p, 1).mean() for x, tau in pairs]
        ax.loglog(taus, rows[f"p = {p}"], "o-", label=f"p = {p}")
    show("Equations 16, 25: mean of the published estimator, which the paper puts at 1", rows)
    ax.axhline(1, color="grey", linewidth=0.8)
    ax.set(title="Estimator (16) as published", xlabel="T / eps$^2$", ylabel="mean / truth")


def errors(estimator, sample):
    """Return the root-mean-square error about 1, and the share of paths that were refused."""
    values = []
    for path in sample:
        try:
            values.append(float(estimator(path)))
        except eq.ScaleError:
            continue
    return np.sqrt(np.mean((np.array(values) - 1) ** 2)), 1 - len(values) / len(sample)


def side_by_side(ax):
    def on_bursts(estimator):
        return lambda x: estimator.diffusion(eq.Bursts(np.arange(x.size) * STEP, [x])).value[0, 0]

    def best_subsampling(x):
        return paper.subsampled_estimate(x, STEP, round(paper.optimal_lag(x.size * STEP, 1) / STEP))

    estimators = {
        "(16) as published, p = 2": lambda x: paper.p_variation_estimate(x, (x.size - 1) * STEP),
        "(7) at the optimal lag": best_subsampling,
        "subsampled_qv": lambda x: eq.subsampled_qv(x, STEP).diffusion.value,
        "LeastSquares": on_bursts(eq.LeastSquares()),
        "extrema_variation": lambda x: eq.extrema_variation(x, STEP).value,
        "PVariation(2)": on_bursts(eq.PVariation(2)),
        "PVariation(1)": on_bursts(eq.PVariation(1)),
    }
    taus = np.array([200, 1000, 5000])
    samples = [paths(tau, 40) for tau in taus]
    rows, refusals = {"tau": taus}, []
    for name, estimator in estimators.items():
        rows[name], refused = np.transpose([errors(estimator, sample) for sample in samples])
        refusals.extend(refused)
        ax.loglog(taus, rows[name], "o-", label=name)
    rows["information bound"] = np.sqrt(8 / taus)
    rows["equation 28, p = 2"] = np.sqrt(paper.E_p(2) / taus)
    show(f"Theorem 3.3: RMSE of sigma^2 over 40 paths ({np.mean(refusals):.1%} refused)", rows)
    ax.loglog(taus, rows["information bound"], "k:", label="information bound")
    ax.set(title="All estimators", xlabel="T / eps$^2$", ylabel="RMSE", ylim=(0.02, 2000))
    ax.set_xticks(taus, labels=taus)
    ax.minorticks_off()


def scale_separation():
    cases = [(0.1, 0.5), (0.01, 0.5), (0.01, 0.8), (0.01, 1.0)]
    published, ours = [], []
    for eps, alpha in cases:
        sample = paths(eps ** (alpha - 2), 21, eps)
        published.append([paper.scale_separation_estimate(x, eps**alpha) / eps for x in sample])
        ours.append([eq.estimate_eps(x, STEP * eps**2).value / eps for x in sample])
    rows = dict(zip(("eps", "alpha"), np.transpose(cases), strict=True))
    rows |= {"as published": np.median(published, axis=1), "estimate_eps": np.median(ours, axis=1)}
    show("Section 3.3: median estimate of eps over its true value", rows)


figure = Figure(figsize=(13, 7.5), layout="constrained")
sections = [
    plain_quadratic_variation,
    subsampled_drift,
    subsampling_error,
    variation_against_scale,
    published_estimator,
    side_by_side,
]
for section, ax in zip(sections, figure.subplots(2, 3).flat, strict=True):
    section(ax)
    ax.legend(fontsize=8)
scale_separation()
pathlib.Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/p_variation_paper.png", dpi=110)
