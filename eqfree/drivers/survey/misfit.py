"""How much of the drift across a design its polynomial fails to describe.

A richer polynomial can share the fault of a poor one, since both see the drift only as the noise
has blurred it. The differences within groups show the misfit itself, along each path.
"""

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.estimators.drift.surface import Surface

# A wander this many times the variance that its own roughness implies is no random walk.
SMOOTH = 1.8
# A hidden variable's noise can be smooth too, but functions of the state do not explain this share.
EXPLAINED, WAVES = 0.3, 12
# In radii. Where the drift is all but constant, even a large share of its change is harmless.
NEGLIGIBLE = 0.003


@attrs.frozen(eq=False)
class Misfit:
    """What is left within groups when the fitted drift has been subtracted.

    Noise that a group does not share makes its bursts part in a rough random walk. An error in the
    drift makes them part smoothly, at a pace that depends on where they are.

    Attributes
    ----------
    size : (d,) array
        The drift's typical error; 0 where noise hides it.
    share
        That error beside the drift's whole change across the design.
    noise_share
        The variance from noise, after any cancelling, beside all that plain bursts leave.
    """

    size: FloatArray | float = 0.0
    share: float = 0.0
    noise_share: float = 1.0

    @classmethod
    def of(cls, surface: Surface, copies: list[Bursts]) -> "Misfit":
        """Measure healed groups, and any twins of them."""
        bursts, scale = copies[0], surface.basis.scale
        steps = bursts.times.size - 1
        if steps < 4:
            return cls()
        residuals = [surface.residuals(copy).paths for copy in copies]
        quiet = _within_groups(bursts.less_martingale(np.mean(residuals, axis=0)))
        rough = np.square(np.diff(quiet, 2, axis=1)).mean(axis=(0, 1)) * steps / 2
        left, plain, fitted = (
            np.square(paths[:, -1] - paths[:, 0]).mean(axis=0)
            for paths in (quiet, *map(_within_groups, (residuals[0], bursts.paths - residuals[0])))
        )
        smooth = np.where(left > SMOOTH * rough, left - rough, 0.0)
        if smooth.any():
            smooth *= _follows_the_state(np.diff(quiet, axis=1), copies)
        error, change = (np.linalg.norm(np.sqrt(x) / scale) for x in (smooth, fitted))
        noise = len(copies) * (left - smooth)[plain > 0] / plain[plain > 0]
        return cls(
            size=np.sqrt(smooth) / bursts.duration,
            share=float(error / max(change, error)) if error > NEGLIGIBLE else 0.0,
            noise_share=min(float(noise.max()), 1.0) if noise.size else 1.0,
        )

    def error(self, gain: FloatArray) -> FloatArray:
        """Return the typical error of ``gain @ drift``."""
        return np.linalg.norm(gain * self.size, axis=1)


def _within_groups(paths: FloatArray) -> FloatArray:
    thirds = paths.reshape(3, -1, *paths.shape[1:])
    return (thirds - thirds.mean(axis=0)).reshape(paths.shape)


def _follows_the_state(moves: FloatArray, copies: list[Bursts]) -> BoolArray:
    """Say which variables' (n, m - 1, d) moves are explained by waves in each coarse variable."""
    paths = np.array([copy.paths for copy in copies])
    middles = (paths[:, :, 1:] + paths[:, :, :-1]) / 2
    low, high = np.quantile(middles, [0.01, 0.99], axis=(0, 1, 2))
    places = np.clip((middles - low) / np.where(high > low, high - low, 1.0), 0.0, 1.0)
    # Chance explains about one sample's worth for each wave, and a burst is worth two or more.
    count = int(np.clip(len(moves) // (4 * low.size), 4, WAVES))
    waves = np.cos(np.pi * places[..., None] * np.arange(1, count + 1)).mean(axis=0)
    table = _within_groups(waves).reshape(-1, count * low.size)
    moves = moves.reshape(len(table), -1)
    explained = table @ np.linalg.lstsq(table.T @ table, table.T @ moves)[0]
    chance = table.shape[1] / len(paths[0])
    return np.square(explained).sum(axis=0) > (EXPLAINED + chance) * np.square(moves).sum(axis=0)
