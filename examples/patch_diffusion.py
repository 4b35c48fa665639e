"""Diffusion through a rapidly varying medium, simulated on a tenth of the lattice."""

import pathlib

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class LayeredMedium(eq.PatchModel):
    """The links of a lattice have conductivities that repeat along it."""

    conductivities: tuple[float, ...] = (1.0, 10.0, 0.5, 4.0)
    spacing: float = 1 / 640

    @property
    def period(self):
        return len(self.conductivities)

    def rate(self, u, x, t):
        link = np.rint(x[..., :-1] / self.spacing).astype(int) % self.period
        flux = np.take(self.conductivities, link) * np.diff(u) / self.spacing
        return np.diff(flux) / self.spacing


medium, times = LayeredMedium(), np.linspace(0, 0.04, 5)
solution = eq.integrate_patches(medium, lambda x: np.sin(2 * np.pi * x), times, domain=(0, 1))
print(solution)

amplitudes = np.linalg.norm(solution.u.value[:, :, 0], axis=1)
measured = np.log(amplitudes[1] / amplitudes[-1]) / (times[-1] - times[1]) / (2 * np.pi) ** 2
print(f"Effective conductivity {measured:.5f}")
print(f"Harmonic mean          {1 / np.mean(np.reciprocal(medium.conductivities)):.5f}")
print(f"Arithmetic mean        {np.mean(medium.conductivities):.5f}")

pathlib.Path("figures").mkdir(exist_ok=True)
eq.plot(solution).savefig("figures/patch_diffusion.png", dpi=150)
