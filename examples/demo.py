"""What `make demo` runs: three roots of a double well, then a root by p-variation."""

import pathlib

import eqfree as eq

print("The multiscale double well. As eps tends to 0, its roots are -0.8789, -0.2091 and 1.0880.")
print("A first run compiles the model, which takes a few seconds.")
sampler = eq.Sampler(eq.load_model("double-well"), rng=1)
roots = [eq.find_root(sampler, start, tol=0.005) for start in (-1.2, -0.05, 0.9)]
print(*roots, sep="\n")

model = eq.load_model("multiscale-ou", rate=1.0, centre=0.5)
root = eq.find_root(eq.Sampler(model, rng=1), 0.0, tol=0.02, estimator=eq.PVariation())
print(f"\nThe multiscale OU process by p-variation. Root 0.5, diffusion {model.sigma**2:g}.")
print(root)

figure = pathlib.Path("figures", "demo.png")
figure.parent.mkdir(exist_ok=True)
eq.plot([*roots, root]).savefig(figure)
print(f"\nWrote {figure}")
