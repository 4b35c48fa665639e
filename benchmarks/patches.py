"""The decay rate that patches give in a layered medium, against the homogenised one.

python benchmarks/patches.py
"""

import attrs
import numpy as np

import eqfree as eq

CONDUCTIVITIES = np.array([1.0, 10.0, 0.5, 4.0])
TIMES = np.array([0.0, 0.01, 0.02])


@attrs.frozen(kw_only=True)
class Layers(eq.PatchModel):
    spacing: float
    period: int = CONDUCTIVITIES.size

    def rate(self, u, x, t):
        link = np.rint(x[..., :-1] / self.spacing).astype(int) % self.period
        return np.diff(CONDUCTIVITIES[link] * np.diff(u)) / self.spacing**2


def rate_error(patches, order, walls, size=4):
    """Return the relative error of the slowest mode's rate, on a tenth of the lattice."""
    wave = np.pi if walls else 2 * np.pi
    solution = eq.integrate_patches(
        Layers(spacing=1 / (10 * patches * size)),
        lambda x: np.sin(wave * x),
        TIMES,
        domain=(0, 1),
        boundary=0.0 if walls else None,
        patches=patches,
        size=size,
        order=order,
    )
    amplitudes = np.linalg.norm(solution.u.value[:, :, 0], axis=1)
    rate = np.log(amplitudes[1] / amplitudes[2]) / (TIMES[2] - TIMES[1])
    return rate * np.mean(1 / CONDUCTIVITIES) / wave**2 - 1


if __name__ == "__main__":
    print(f"{'ends':9} {'order':>8} {'8 patches':>10} {'16':>10} {'32':>10} {'16 of 40':>10}")
    for walls in (False, True):
        for order in (2, 4, 6, "spectral"):
            cells = []
            for patches, size in ((8, 4), (16, 4), (32, 4), (16, 40)):
                try:
                    cells.append(f"{rate_error(patches, order, walls, size):10.1e}")
                except eq.InputError:  # Chebyshev patches overlap at the walls
                    cells.append(f"{'overlap':>10}")
            print(f"{'walls' if walls else 'periodic':9} {order:>8}", *cells)
