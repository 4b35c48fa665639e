"""Seeds for simulators that have a generator of their own."""

import numpy as np


def plain_seed(rng: np.random.Generator) -> int:
    """Draw from a burst's ``rng`` a Python ``int`` from 1 to 2**31 - 1.

    OpenMM overflows above that range and takes 0 to mean "any", and Mesa rejects NumPy's integers.
    """
    return int(rng.integers(1, 2**31))
