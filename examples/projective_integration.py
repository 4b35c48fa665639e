"""Follow an enzyme reaction for 60,000 times its fast time scale, from a poor lift."""

import pathlib

import numpy as np

import eqfree as eq
from eqfree_models.double_well import DoubleWell
from eqfree_models.michaelis_menten import MichaelisMenten

times = np.linspace(0, 6, 61)
enzyme = MichaelisMenten(eps=1e-4, good_lift=False)
path = eq.integrate_projective(enzyme, 1.0, times, tol=1e-3)
direct = eq.Sampler(enzyme).sample(1.0, times, 1).paths[0]
print(path)
print(f"Largest gap from a direct run: {np.abs(path.x.value - direct).max():.1e}")
print(f"Micro time saved: {times[-1] / path.cost.micro_time:.0f}x\n")

# With noise, the same call follows the drift, and the band holds the noise that has built up.
noisy = eq.integrate_projective(eq.Sampler(DoubleWell(), rng=1), 0.1, times / 2, tol=0.05)
print(noisy)

pathlib.Path("figures").mkdir(exist_ok=True)
eq.plot([path, noisy]).savefig("figures/projective_integration.png", dpi=150)
