"""The root of a simulator that is a separate program. Its drift 2 - x - x^3 is zero at 1."""

import pathlib
import sys

import attrs
import numpy as np

import eqfree as eq


@attrs.frozen(kw_only=True)
class Executable(eq.ExternalModel):
    """The program is held as a path, so a store notices when it is edited."""

    program: pathlib.Path = pathlib.Path(__file__).with_name("program.py")
    dt: float = 0.005
    timeout: float = 60.0

    def command(self, x, times, seed, workdir):
        steps = self.step_counts(times)[-1]
        return [sys.executable, "-S", self.program, x[0], times[0], steps, self.dt, seed]

    def read(self, workdir):
        return np.loadtxt(workdir / "path.txt", unpack=True)


if __name__ == "__main__":
    root = eq.find_root(eq.Sampler(Executable(), rng=1, workers=2), 0.9, tol=0.05)
    print(root)
