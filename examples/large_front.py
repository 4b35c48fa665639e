"""A steady front with 400 coarse variables, on either side of the onset of its oscillation.

The model is a lattice-Boltzmann scheme whose lift loses the fluxes. No Jacobian is formed.
"""

import pathlib

import matplotlib.pyplot as plt

import eqfree as eq
from eqfree_models.fitzhugh_nagumo import LATTICE_HOPF, FitzHughNagumo

model = FitzHughNagumo()
sampler = eq.Sampler(model, rng=1)
figure, (profile, spectrum) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")

for eps, colour in [(0.025, "C0"), (0.012, "C1")]:
    root = eq.find_root(sampler.with_params(eps=eps), model.front(), tol=1e-5)
    print(f"eps = {eps}: {root}\n")
    u, v = root.x.value.reshape(2, -1)
    profile.plot(model.mesh, u, colour, label=f"u, eps = {eps}")
    profile.plot(model.mesh, v, colour, linestyle=":", label=f"v, eps = {eps}")
    spectrum.plot(root.rates.value, root.frequencies.value, "o", color=colour)

print(f"A direct solve of the whole lattice map puts the Hopf point at eps = {LATTICE_HOPF}.")
profile.set(xlabel="position", title="The front")
profile.legend()
spectrum.axvline(0, color="grey", linewidth=0.5)
spectrum.set(xlabel="rate", ylabel="frequency", title="Its leading eigenvalues")
pathlib.Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/large_front.png")
