"""A fitted periodic fractional Ornstein-Uhlenbeck process."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.coarse.forcing_region import Region, spanning
from eqfree.core.arrays import FloatArray, RngLike
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_count, as_floats, as_number, as_positive
from eqfree.core.provenance import Provenance
from eqfree.core.text import table
from eqfree.core.variables import Variable
from eqfree.kernels.forcing import Forcing, ramp_step
from eqfree.kernels.fractional_ou import as_starts, forced_paths


def _bulky(**options: Any) -> Any:
    return attrs.field(metadata={"json": False}, repr=False, **options)


@attrs.frozen(kw_only=True, eq=False)
class PeriodicFOUFit:
    """The parameters of dX = (mu . basis(t) + trend (t - t0) - alpha X) dt + sigma dB^H.

    Attributes
    ----------
    alpha : Estimate
        Negative if the process is explosive.
    mu : (p,) Estimate
        For the Fourier basis, the weights of 1, sqrt2 cos, sqrt2 sin, ..., with phases from t = 0.
    sigma, hurst : Estimates
        Of zero width if they were given. None from bursts that record a single duration.
    trend : Estimate or None
    overtones : (2 k,) Estimate or None
        Harmonics beyond those asked for that the data plainly hold. Leaving them out would bias
        alpha and H, so they are fitted too, and are part of ``mean`` and ``simulate``.
    period, dt, t0, method
        As in ``fit_periodic_fou``.
    fourier
        Whether the basis is Fourier's, not a user's.
    forcing, region
        The basis functions as Fourier series, and the joint 95% region of alpha and their weights.
    rows, rows_given, missing
        The values that were used and supplied, and the gaps among those used. For bursts, the
        first two count bursts.
    times, values, residuals : arrays of one length
        The data used and their whitened, standardised residuals; NaN where there is none.
    starts : array or None
        For bursts, the start that led to each value.
    """

    alpha: Estimate
    mu: Estimate
    sigma: Estimate | None
    hurst: Estimate | None
    trend: Estimate | None = None
    overtones: Estimate | None = None
    period: float
    dt: float
    t0: float
    method: str
    fourier: bool
    rows: int
    rows_given: int
    missing: int = 0
    variables: tuple[Variable, ...]
    provenance: Provenance | None = None
    forcing: Forcing = _bulky()
    region: Region = _bulky()
    times: FloatArray = _bulky()
    values: FloatArray = _bulky()
    residuals: FloatArray = _bulky()
    starts: FloatArray | None = _bulky(default=None)

    def mean(self, t: ArrayLike) -> Estimate:
        """Return the periodic mean, with any trend, and its pointwise 95% band, shaped as ``t``.

        An explosive process leaves this solution. If alpha's interval holds zero, so that the
        process may have no mean, the band is infinite.
        """
        times = as_floats(t, "t")
        flat = times.ravel()
        value = self._responses(flat, float(self.alpha.value)) @ self._weights
        low, high = np.full((2, flat.size), [[np.inf], [-np.inf]])
        if self.alpha.covers(0.0):
            low, high = high, low
        else:
            region = self.region
            for alpha, centre, axes in zip(region.alphas, region.centres, region.axes, strict=True):
                responses = self._responses(flat, alpha)
                middle, reach = (
                    responses @ centre,
                    np.hypot.reduce(responses @ axes, axis=1, initial=0),
                )
                low, high = np.minimum(low, middle - reach), np.maximum(high, middle + reach)
        return spanning(*(part.reshape(times.shape) for part in (value, low, high)))

    def simulate(
        self,
        n: int,
        *,
        dt: float | None = None,
        x0: ArrayLike | None = None,
        t0: float | None = None,
        size: int | None = None,
        rng: RngLike = None,
    ) -> FloatArray:
        """Draw ``n`` steps at the fitted values, as ``fractional_ou`` does.

        ``dt`` and ``t0`` default to the data's. With no ``x0`` the start is stationary. The noise
        is fresh, so this is not a forecast that remembers the record.
        """
        if self.sigma is None or self.hurst is None:
            raise InputError("This fit has no sigma or H. Record each burst at more times.")
        step = self.dt if dt is None else as_positive(dt, "dt")
        first = self.t0 if t0 is None else as_number(t0, "t0")
        alpha, weights = float(self.alpha.value), self._weights
        mean = self._responses(np.array([first]), alpha)[0] @ weights
        starts, batch = as_starts(mean if x0 is None else x0, size)

        def pushes(elapsed: FloatArray) -> FloatArray:
            push = self.forcing.step(first + elapsed, alpha, step) @ weights[: self.forcing.size]
            if self.trend is not None:
                push += self.trend.value * np.polyval(
                    ramp_step(alpha, step), first - self.t0 + elapsed
                )
            return push

        noise = float(self.sigma.value), float(self.hurst.value)
        paths = forced_paths(as_count(n, "n"), step, alpha, *noise, pushes, starts, x0 is None, rng)
        return paths if batch else paths[0]

    @property
    def _weights(self) -> FloatArray:
        parts = self.mu, self.overtones, self.trend
        return np.hstack([part.value for part in parts if part is not None])

    def _responses(self, t: FloatArray, alpha: float) -> FloatArray:
        periodic = self.forcing.response(t, alpha)
        if self.trend is None:
            return periodic
        return np.column_stack([periodic, (t - self.t0 - 1 / alpha) / alpha])

    def _name(self, index: int) -> str:
        if not self.fourier:
            return f"basis[{index}]"
        return f"{'cos' if index % 2 else 'sin'} {(index + 1) // 2}" if index else "constant"

    def __str__(self) -> str:
        kind = "explosive" if self.alpha.high < 0 else "mean-reverting"
        kind = "not shown to revert" if self.alpha.covers(0.0) else kind
        rows: list[tuple[str, object]] = [("alpha", self.alpha)]
        count = self.mu.shape[0]
        rows += [(f"mu, {self._name(index)}", self.mu[index]) for index in range(count)]
        if self.overtones is not None:
            extra = range(self.overtones.shape[0])
            rows += [(f"overtone, {self._name(count + k)}", self.overtones[k]) for k in extra]
        for name, estimate in (("trend", self.trend), ("sigma", self.sigma), ("hurst", self.hurst)):
            if estimate is not None:
                rows.append((name, estimate if estimate.stderr else f"{estimate.value:g} (given)"))
        if self.fourier and self.trend is None and self.alpha.low > 0:
            rows.append(("mean level", self._level()))
        if self.fourier and count > 1:
            gain = np.sqrt(2) / np.hypot(self.alpha.value, 2 * np.pi / self.period)
            rows.append(("amplitude", f"about {gain * np.hypot(*self.mu.value[1:3]):.3g}"))
        used = f"{self.rows} of {self.rows_given}"
        used += f", with {self.missing} missing" if self.missing else ""
        rows.append(("rows used" if self.starts is None else "bursts", used))
        title = f"Periodic fractional OU fit of {self.variables[0].label}, period {self.period:g}"
        return table(f"{title}: {kind} ({self.method}, 95% intervals)", rows)

    def _level(self) -> Estimate:
        region = self.region
        reach = np.hypot.reduce(region.axes[:, 0], axis=1, initial=0) * [[-1], [1]]
        levels = (region.centres[:, 0] + reach) / region.alphas
        return spanning(self.mu.value[0] / self.alpha.value, levels.min(), levels.max())
