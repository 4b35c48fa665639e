"""A research loop from `sample` and `fit_local` alone: Newton's method with growing batches."""

import numpy as np

import eqfree as eq

sampler = eq.Sampler(eq.load_model("double-well"), rng=1)
times = np.linspace(0, 0.256, 17)
offsets = np.linspace(-0.3, 0.3, 5)[:, None]

x = np.array([1.4])
for bursts in (100, 200, 400, 1600, 6400):
    fit = eq.fit_local(sampler.sample(x + offsets, times, bursts))
    print(f"x = {x[0]:.4f}   drift {fit.drift}   slope {fit.jacobian}")
    x = fit.x - np.linalg.solve(fit.jacobian.value, fit.drift.value)

print(f"root near {x[0]:.4f}, after {sampler.cost}")
