"""Choosing the effort of the next sweep, from the errors of the last."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.drivers.common.growth import growth_needed
from eqfree.drivers.projective.path import Path
from eqfree.drivers.projective.reading import Effort, Probe, Reading
from eqfree.drivers.survey.campaign import MOST_BURSTS

# Steps times variables. Each carries 512 combinations of errors.
MOST_STEP_VALUES = 30_000
# Shares of tol: for a first sweep's step and its healing, then for each source in later sweeps.
FIRST_STEP_SHARE, FIRST_HEALING_SHARE = 0.02, 0.1
NOISE_SHARE, STEP_SHARE, NOISY_STEP_SHARE, BIAS_SHARE = 0.8, 0.5, 0.25, 0.2
# A sweep that is far too noisy may have gone the wrong way, so it is trusted for this factor only.
MOST_COST_GROWTH = 25.0
# A rehearsal at a fraction of the cost sets the scales of a dear sweep, which is then run once.
REHEARSAL = 12.0


def first_effort(tol: FloatArray, span: float) -> Effort:
    return Effort(tol=tol, step_error=FIRST_STEP_SHARE, drift_error=FIRST_HEALING_SHARE / span)


def too_many_steps(cause: str, dimension: int) -> ConvergenceError:
    return ConvergenceError(
        f"{cause} over {MOST_STEP_VALUES // dimension:,} steps, the limit for {dimension} "
        "variable(s). The path may be chaotic or blow up. Ask for a wider tol, or a shorter span."
    )


@attrs.frozen(eq=False)
class Outcome:
    """A finished sweep. ``density`` is the micro time that it took per unit of coarse time."""

    effort: Effort
    readings: list[Reading]
    path: Path
    density: float

    def share(self, error: FloatArray) -> float:
        """Return the largest of (m, d) errors, in units of tol."""
        return float(np.nan_to_num(error / self.effort.tol, nan=np.inf).max())

    def harder(self, probe: Probe, limited: bool) -> Effort:
        """Raise the effort against each source of error that takes more than its share.

        With ``limited``, an effort past the limit on bursts is refused.
        """
        effort, path, dimension = self.effort, self.path, self.effort.tol.size
        noise, times = self.share(path.noise), np.array([item.time for item in self.readings])
        # What is not clearly above the noise may be noise, which the next sweep lowers anyway.
        level = max(noise / 2, 1.0)
        steps = self.share(path.steps) / (NOISY_STEP_SHARE * level if noise else STEP_SHARE)
        basis, healing, window = (
            self.share(part) / (BIAS_SHARE * level)
            for part in (path.basis, path.healing, path.window)
        )
        cut = max(steps, 1.0) ** (1 / 3)
        if times.size * dimension * cut > MOST_STEP_VALUES:
            cause = "Errors grow so much along the path that tol would take"
            raise too_many_steps(cause, dimension)
        probe.cut_bias(basis > 1, healing > 1, window > 1)
        return attrs.evolve(
            effort,
            density=self._needed_density(float(np.ptp(times)), limited),
            step_error=effort.step_error / cut**4,
            drift_error=effort.drift_error / max(2 * healing, 1.0),
            limits=(times[:-1], np.diff(times) / cut) if noise and cut > 1 else effort.limits,
        )

    def _needed_density(self, span: float, limited: bool) -> float:
        """Return the micro time per unit of coarse time that brings the noise within its share."""
        room = NOISE_SHARE * self.effort.tol
        needed = growth_needed(self.path.unit_noise / room, self.path.unit_unseen / room)
        if self.share(self.path.noise) > NOISE_SHARE:
            needed = max(needed, 1.2 * self.effort.density)
        bursts = needed * span / max(reading.burst for reading in self.readings)
        if bursts > MOST_BURSTS and self.effort.density and limited:
            raise ConvergenceError(
                f"This tolerance would take about {bursts:.1g} bursts, past the limit of "
                f"{MOST_BURSTS:.0g}. The cost goes as 1 / tol^2, and grows where nearby paths "
                "part: ask for a wider tol, or a shorter span."
            )
        if needed > MOST_COST_GROWTH * self.density:
            return min(needed / REHEARSAL, MOST_COST_GROWTH * self.density)
        return needed

    def affordable(self, room: float) -> Effort:
        """Return the effort of a sweep that costs up to ``room`` times this one."""
        effort, path, noisy = self.effort, self.path, self.path.noise.any()
        growth = (MOST_COST_GROWTH if room > 4 * MOST_COST_GROWTH else room) if noisy else 0
        # Noise falls as the root of the cost, and the steps' error as its cube.
        gain = np.sqrt(growth) if noisy else min(room, 3.0) ** 3
        widths = path.half_width.max(axis=0)
        tol = np.where(widths > 0, widths / gain, effort.tol)
        tol = np.maximum(tol, 1e-8 * np.abs(path.value).max(axis=0))
        return attrs.evolve(effort, tol=tol, density=growth * self.density)

    def stalled(self, times: FloatArray) -> ConvergenceError:
        """Name what keeps the path, at these reported times, from narrowing."""
        path = self.path
        causes = {
            "noise": path.noise,
            "changes too quick for the bursts to resolve": path.steps + path.window,
            "curvature of the drift across the bursts' spread": path.basis,
            "what healing and rounding leave in the velocity": path.healing,
        }
        cause = max(causes, key=lambda name: self.share(causes[name]))
        row = np.argmax((path.half_width > self.effort.tol).any(axis=1))
        return ConvergenceError(
            f"The half-width passes tol at t = {times[row]:.4g}, and has stopped at "
            f"{self.share(path.half_width):.3g} times tol. Most of it comes from {cause}. "
            "Ask for a wider tol, or a shorter span."
        )
