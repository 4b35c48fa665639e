"""A sweep over a parameter, with an estimator of one's own."""

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen
class EndPointVariance(eq.LeastSquares):
    """Keeps the default drift, and reads the diffusion from the scatter of whole bursts."""

    def diffusion(self, bursts):
        moves = bursts.paths[:, -1] - bursts.paths[:, 0]
        moves = moves - moves.mean(axis=0)
        products = moves[:, :, None] * moves[:, None, :] / bursts.duration
        stderr = products.std(axis=0) / np.sqrt(len(bursts))
        return eq.Estimate.symmetric(products.mean(axis=0), stderr)


sampler = eq.Sampler(eq.load_model("double-well"), rng=1)
x = 0.8
for c in (-0.3, -0.1, 0.1, 0.3):
    root = eq.find_root(sampler.with_params(c=c), x, tol=0.01, estimator=EndPointVariance())
    print(f"c = {c:4}   root {root.x}   rate {root.rates}   diffusion {root.diffusion}")
    x = root.x.value

print(sampler.cost)
