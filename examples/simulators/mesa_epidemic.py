"""The endemic level of an epidemic among Mesa agents.

Each day, everyone meets one person at random. The infected share i then changes on average by
infection i (1 - i) - recovery i, which is zero at i = 1 - recovery / infection = 0.6.
"""

import attrs
import mesa

import eqfree as eq


class Person(mesa.Agent):
    def __init__(self, town, infected):
        super().__init__(town)
        self.infected = infected

    def meet(self):
        town, luck = self.model, self.random.random()
        exposed = self.random.choice(town.people).infected
        catches = exposed and luck < town.infection
        self.tomorrow = luck > town.recovery if self.infected else catches

    def advance(self):
        self.infected = self.tomorrow


class Town(mesa.Model):
    def __init__(self, size, infected, infection, recovery, seed):
        super().__init__(rng=seed)
        self.infection, self.recovery = infection, recovery
        self.people = [Person(self, index < infected) for index in range(size)]

    def step(self):
        self.agents.do("meet")
        self.agents.do("advance")


@attrs.frozen(kw_only=True)
class Epidemic(eq.SteppedModel):
    """The wrapper. Its state is a whole Town."""

    size: int = 100
    infection: float = 0.05
    recovery: float = 0.02
    variables = (eq.Variable("infected", bounds=(0, 1)),)

    @property
    def dt(self):
        return 1.0

    def lift(self, x, t, rng):
        infected = int(x[0] * self.size + rng.random())
        return Town(self.size, infected, self.infection, self.recovery, eq.plain_seed(rng))

    def advance(self, town, t, duration, rng):
        for _ in range(round(duration)):
            town.step()
        return town

    def restrict(self, town):
        return sum(person.infected for person in town.people) / self.size


if __name__ == "__main__":
    root = eq.find_root(eq.Sampler(Epidemic(), rng=1), 0.4, tol=0.015)
    print(root)
