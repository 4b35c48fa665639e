"""The landscape of a chemical switch, and a waiting time that is too long to simulate."""

import pathlib

import eqfree as eq

sampler = eq.Sampler(eq.load_model("schloegl"), rng=1, budget=20_000)
field = eq.map_field(sampler, (20, 700))
print(field)
for root in field.roots():
    print(f"root at {root.x}, {'stable' if root.stable else 'unstable'}")
print(f"mean time from 85 to 570: {field.passage_time(85, 570)} (exact: 50,308)")

pathlib.Path("figures").mkdir(exist_ok=True)
eq.plot(field).savefig("figures/landscape.png")
