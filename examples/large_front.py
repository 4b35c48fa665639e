"""A steady front with 400 coarse variables, and the point at which it starts to oscillate.

The model is a lattice-Boltzmann scheme whose lift loses the fluxes. No Jacobian is formed.
"""

import pathlib

import matplotlib.pyplot as plt

import eqfree as eq
from eqfree_models.fitzhugh_nagumo import LATTICE_HOPF, FitzHughNagumo

model = FitzHughNagumo(eps=0.02)
sampler = eq.Sampler(model, rng=1)

root = eq.find_root(sampler, model.front(), tol=1e-5)
print(root)

branch = eq.trace_branch(sampler, root.x.value, "eps", (0.017, 0.02), tol=1e-3, parameter_tol=1e-4)
print(branch)
print(f"A direct solve of the whole lattice map puts the Hopf point at {LATTICE_HOPF}.")

figure, (profile, rates) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
profile.plot(model.mesh, root.x.value.reshape(2, -1).T, label=["u", "v"])
profile.set(xlabel="position", title=f"The front at eps = {model.eps}")
profile.legend()
rates.plot(branch.parameter, branch.rates.value[:, 0], ".-")
rates.axhline(0, color="grey", linewidth=0.5)
rates.plot([event.parameter.value for event in branch.events], [0] * len(branch.events), "o")
rates.set(xlabel="eps", ylabel="leading rate", title="The Hopf point")
rates.locator_params(axis="x", nbins=4)
pathlib.Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/large_front.png")
