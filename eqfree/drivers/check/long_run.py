"""Looking in long bursts for a time scale slower than the one that drivers would find."""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import SimulationError
from eqfree.drivers.check.bench import Bench, Verdict
from eqfree.drivers.check.scales import TOO_LONG, UNKNOWN, no_diffusion

# The long bursts, as (count, recorded rows), a row being half a usual burst.
LONG_BURSTS = 24, 256
COMPILED_LONG_BURSTS = 64, 1024
# Motion is hindered from the lag at which its mean square falls to this share of free diffusion.
HINDERED = 0.7
# One relaxation has long since levelled off at this multiple of that lag.
LEVELLED = 8
# Two resting places explain this share of the slow variance; one Gaussian gives 0.64.
TWO_STATES = 0.8


def slower_scale(bench: Bench) -> Verdict:
    """Look in long bursts for motion that goes on after the local relaxation has levelled off."""
    if bench.fit is None or no_diffusion(bench.fit):
        return UNKNOWN
    if bench.is_deterministic:
        return None, "With no noise, bursts do not spread, so a slower scale would not show."
    clock = bench.clock
    count, rows = COMPILED_LONG_BURSTS if bench.sampler.model.runs_compiled() else LONG_BURSTS
    step = clock.step * (clock.rows // 2)
    try:
        paths = bench.sampler.sample(bench.x, bench.t + step * np.arange(rows + 1), count).paths
    except SimulationError as error:
        return None, f"{TOO_LONG} {error}"
    # The first rows hold the journey from x.
    paths = paths[:, rows // 8 :]
    for axis, variable in enumerate(bench.sampler.variables(bench.x.size)):
        hindered = _hindered_yet_spreading(paths[:, :, axis], rows // 8)
        # An angle that slips by whole turns spreads for ever, on one coarse equation.
        if hindered is None or variable.period:
            continue
        seen = (
            f"{variable.name} relaxes in about {hindered * step:.2g}, yet is still spreading "
            f"after {rows // 2 * step:.2g}."
        )
        if _two_state_share(paths[:, :, axis], LEVELLED * hindered) > TWO_STATES:
            return True, f"{seen} It hops between two states; eq.find_roots finds both."
        if bench.x.size > 1:
            return True, f"{seen} A slower coarse variable may explain that; if not, give burst=."
        return False, (
            f"{seen} Drivers would describe the faster scale. For the slower one, give them "
            f"burst={4 * LEVELLED * hindered * step:.2g} or more, and lift to a state in which the "
            "faster has settled. If a hidden variable is that slow, add it to restrict()."
        )
    return True, f"No second, slower time scale showed in bursts of {rows * step:.3g}."


def _hindered_yet_spreading(paths: FloatArray, long_lag: int) -> int | None:
    """Return the lag at which (n, m) paths slow down, if they still diffuse at far longer ones."""

    def squares(lag: int) -> FloatArray:
        moves = paths[:, lag:] - paths[:, :-lag]
        # The ensemble's mean holds any forcing.
        return np.square(moves - moves.mean(axis=0)).mean(axis=1)

    free = squares(1).mean()
    lags = [2**power for power in range(1, (long_lag // LEVELLED).bit_length())]
    hindered = next((lag for lag in lags if squares(lag).mean() < HINDERED * free * lag), None)
    if hindered is None:
        return None
    near = LEVELLED * hindered
    # Diffusion would make the mean square four times as large, and a plateau leave it as it is.
    excess = squares(4 * near) - 1.5 * squares(near)
    error = excess.std(ddof=1) / np.sqrt(len(excess))
    return hindered if excess.mean() > 2 * error else None


def _two_state_share(paths: FloatArray, window: int) -> float:
    """Return the share of the variance of window averages that the best split in two explains."""
    usable = paths[:, : paths.shape[1] // window * window]
    levels = np.sort(usable.reshape(-1, window).mean(axis=1))
    levels -= levels.mean()
    below = np.arange(1, len(levels))
    between = np.cumsum(levels)[:-1] ** 2 / (below * (len(levels) - below))
    return float(between.max() / levels.var())
