"""The coarse equation at one point, from bursts that the user supplies."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.inputs import as_count, as_floats
from eqfree.core.limits import require_size
from eqfree.core.results.local_fit import LagCurve, LocalFit, Resolved, Unresolved
from eqfree.core.results.scales import Scales
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.diffusion.at_point import (
    checked_diffusion,
    diffusion_at_point,
    fit_variation,
    with_slope_error,
)
from eqfree.estimators.diffusion.displacement import Displacement, centred, measure_displacement
from eqfree.estimators.diffusion.hidden_mode import stretched
from eqfree.estimators.diffusion.memory import memory_error, memory_exponent
from eqfree.estimators.drift.surface import separation_bias
from eqfree.estimators.drift.transient import Velocities, faint_transient, fit_transient
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.local.compensation import compensation
from eqfree.estimators.local.design import FEWEST_GROUPS, LocalDesign, LocalSurface
from eqfree.estimators.protocol import Estimator, as_estimator

# Healing leaves less than this share of the drift's standard error.
HEALING_SHARE = 0.2
# Without noise, it leaves less than the first share of the velocity, and refuses past the second.
HEALED, UNHEALED = 1e-4, 0.02
MOST_DEGREE, MOST_VARIABLES = 15, 100


def fit_local(
    bursts: Bursts,
    *,
    estimator: Estimator = LeastSquares(),
    degree: int | None = None,
    healing: float | None = None,
) -> LocalFit:
    """Fit the drift and diffusion at the mean start of some bursts.

    The healing time, the lag and the degree of the local polynomial come from the data, and the
    intervals include the bias that they leave. With starts that vary, the Jacobian is fitted too.

    Parameters
    ----------
    bursts
        Recorded at evenly spaced times; 17 or more are best.
    estimator
        What fits the drift and the diffusion to the healed bursts.
    degree
        Of the local polynomial drift, in place of the automatic choice.
    healing
        The time to skip after each lift, in place of the automatic choice.

    Raises
    ------
    ScaleError
        If the fast variables have not settled within half a burst.
    """
    if not isinstance(bursts, Bursts):
        raise InputError(f"fit_local takes an eq.Bursts, not a {type(bursts).__name__}.")
    degree = None if degree is None else as_count(degree, "degree", least=0, most=MOST_DEGREE)
    require_size("coarse variables", bursts.dimension, MOST_VARIABLES, "Fit a few of them.")
    design = LocalDesign.of(bursts, as_estimator(estimator))
    timing = _choose_timing(design, _healing_rows(bursts, healing))
    fitted = design.best_fit(timing.healing, timing.hurst is not None or timing.forced, degree)
    drift = fitted.drift.with_bias(timing.leftover)
    if timing.forced or timing.hurst or (degree is None and len(fitted.surface.basis.powers) == 1):
        drift = _at_start_time(drift, fitted, design, timing)
    jacobian: Resolved = Unresolved("A Jacobian needs starts that vary along every axis.")
    if design.starts_span(1) and len(fitted.surface.basis.powers) > 1:
        blur = separation_bias(
            fitted.jacobian.value, max(timing.healing, 1) * bursts.step, bursts.step
        )
        jacobian = fitted.jacobian.with_bias(blur).estimate()
    diffusion, curve = _fit_diffusion(design, fitted, timing)
    radius = np.abs(bursts.starts - design.centre).max(axis=0)
    return LocalFit(
        x=design.centre,
        drift=stretched(drift.estimate(), -timing.faint),
        diffusion=diffusion,
        jacobian=jacobian,
        scales=Scales(bursts.duration, timing.healing * bursts.step, radius),
        variables=bursts.variables,
        curve=curve,
        provenance=bursts.provenance,
    )


@attrs.frozen(eq=False)
class _Timing:
    """Rows to skip for the drift and for the diffusion, and what the residuals showed."""

    healing: int
    diffusion_healing: int
    leftover: FloatArray | float = 0.0
    faint: FloatArray = np.zeros(1)
    hurst: float | None = None
    forced: bool = False
    chosen_by_user: bool = False


def _healing_rows(bursts: Bursts, healing: float | None) -> int | None:
    if healing is None:
        return None
    rows = np.ceil(as_floats(healing, "healing").item() / bursts.step - 1e-6)
    if not 0 <= rows < bursts.times.size - 1:
        raise InputError(f"healing must lie from 0 to under the bursts' length, not {healing!r}.")
    return int(rows)


def _measure(residuals: Bursts) -> Displacement | None:
    try:
        return measure_displacement(residuals)
    except ScaleError:
        return None


def _choose_timing(design: LocalDesign, rows: int | None) -> _Timing:
    bursts = design.bursts
    steps = bursts.times.size - 1
    pilot = attrs.evolve(design, estimator=LeastSquares())
    # Only the starts are instruments that noise with memory leaves valid.
    rough = design.groups > 1 and compensation(pilot, pilot.best_fit(0, True, None), 0, True)[0]
    plain = _measure(rough.residuals(bursts) if rough else bursts)
    if plain and (hurst := memory_exponent(plain)):
        if design.groups == 1:
            raise memory_error(hurst)
        return _Timing(rows or 0, rows or 0, hurst=hurst)
    smoothness = plain.smoothness() if plain else 0
    if rows is None and smoothness > 2 * steps / 3:
        raise ScaleError(
            f"The paths are still smooth over bursts of length {bursts.duration:.3g}: the fast "
            "variables have not decorrelated, so no diffusion shows yet. Run far longer bursts."
        )
    guess = steps // 4 if design.groups >= FEWEST_GROUPS else steps // 40
    fitted = pilot.best_fit(guess if rows is None else rows, False, None)
    residuals = compensation(pilot, fitted, guess)[0].residuals(bursts)
    measured = _measure(residuals.window(steps // 8))
    memory = min(max(-(-3 * measured.memory() // 2), smoothness), steps // 2) if measured else 0
    if design.groups < FEWEST_GROUPS:
        skip = memory if rows is None else rows
        return _Timing(skip, skip)
    speed = np.abs(np.diff(bursts.paths[:, steps // 2 :].mean(axis=0), axis=0)).max(axis=0)
    speed /= bursts.step
    velocities = Velocities.of(residuals.window(rows or 0))
    noise = standard_error(velocities.deviations.mean(axis=1))
    # Carrying the drift from the paths back to their start magnifies bias, as it does noise.
    gain = np.maximum(
        np.divide(fitted.drift.noise, noise, out=np.ones_like(noise), where=noise > 0), 1
    )
    allowance = np.maximum(HEALING_SHARE * noise / np.minimum(gain, 3), HEALED * speed)
    transient = fit_transient(velocities, allowance)
    if rows is not None:
        forced = bool((transient.leftover[0] > fitted.drift.noise + UNHEALED * speed).any())
        return _Timing(rows, rows, forced=forced, chosen_by_user=True)
    settled = transient.healing(allowance)
    if settled is None:
        settled = int(transient.rows[-1])
        if (transient.leftover[-1] > 1.5 * noise + UNHEALED * speed).any():
            if not transient.relaxes:
                return _Timing(memory, memory, forced=True)
            raise ScaleError(
                f"The mean velocity had not settled half way through bursts of length "
                f"{bursts.duration:.3g}, so the fast variables have not healed. Run longer bursts "
                "or improve the lift. If the model depends on time, pass healing= yourself."
            )
    healing = max(settled, memory)
    steady = settled == 0 and _starts_stationary(residuals)
    faint = gain * faint_transient(velocities, healing, allowance)
    return _Timing(
        healing, 0 if steady else max(healing, 1), gain * transient.left_at(healing), faint
    )


def _starts_stationary(residuals: Bursts) -> bool:
    """Say whether the first increments scatter as the later ones do."""
    paths, labels = centred(residuals)
    squares = np.square(np.diff(paths, axis=1))
    gaps = squares[:, 0] - squares[:, squares.shape[1] // 2 :].mean(axis=1)
    error = gaps.std(axis=0) / np.sqrt(labels.max())
    return bool((np.abs(gaps.mean(axis=0)) <= 3.5 * error).all())


def _at_start_time(
    drift: Uncertain, fitted: LocalSurface, design: LocalDesign, timing: _Timing
) -> Uncertain:
    """Carry a mean velocity that changes along the bursts back to their start."""
    if design.groups < FEWEST_GROUPS:
        return drift
    velocities = Velocities.of(fitted.surface.residuals(design.bursts).window(timing.healing))
    trends = [velocities.trend_at_start(degree, timing.healing) for degree in range(7)]
    for degree in range(5):
        gaps = [trends[degree].bias_against(trends[degree + more], 6.0) for more in (1, 2)]
        if not np.any(gaps):
            break
    trend = trends[degree]
    bias = [trend.noise, trend.bias_against(trends[degree + 1]), *gaps]
    if timing.forced and not timing.chosen_by_user:
        # An oscillating fast variable looks the same, and its drift lies within the swing.
        bias.append(np.abs(velocities.mean - trend.value).max(axis=0) / 2)
    return attrs.evolve(drift, value=drift.value + trend.value).with_bias(*bias)


def _fit_diffusion(
    design: LocalDesign, fitted: LocalSurface, timing: _Timing
) -> tuple[Resolved, LagCurve | None]:
    healed = design.bursts.window(timing.diffusion_healing)
    surface, slope_error = compensation(design, fitted, timing.healing, bool(timing.hurst))
    residuals = surface.residuals(healed)
    measured = _measure(residuals)
    if measured is None:
        try:
            return checked_diffusion(design.estimator, residuals), None
        except ScaleError as error:
            return Unresolved(str(error)), None
    curve = measured.curve()
    if timing.hurst:
        return Unresolved(str(memory_error(timing.hurst))), attrs.evolve(curve, chosen=None)
    data, variation = design.data_for(2, timing.healing, False), None
    if data is not None and data.times.size >= 3:
        parts = data, surface.residuals(data), design.basis(2)
        variation = fit_variation(*parts, design.centre, measured.memory(), healed)
    estimate = diffusion_at_point(design.estimator, residuals, variation)
    return with_slope_error(estimate, slope_error, curve.chosen or 0.0), curve
