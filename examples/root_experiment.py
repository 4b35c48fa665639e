"""A root-finding experiment: what does a poor lift cost, and does it move the answer?"""

import pathlib

import eqfree as eq

print("lift   tol     root                       healing  micro time")
for good_lift in (True, False):
    sampler = eq.Sampler(eq.load_model("double-well", good_lift=good_lift), rng=1)
    for tol in (0.02, 0.01, 0.005):
        root = eq.find_root(sampler, -0.05, tol=tol)
        healing, cost = root.scales.healing, root.cost.micro_time
        lift = "good" if good_lift else "poor"
        print(f"{lift:6} {tol:<7} {root.x!s:26} {healing:<8.3g} {cost:.0f}")

pathlib.Path("figures").mkdir(exist_ok=True)
eq.plot(root).savefig("figures/root_experiment.png")
