"""Where a result came from."""

from typing import Any

import attrs


@attrs.frozen
class Provenance:
    """The model and the randomness behind a result.

    Attributes
    ----------
    model
        The class, as ``module:Class``.
    parameters
        Its fields as plain data: numbers, text, lists, and the names of anything else.
    entropy
        The sampler's 16 bytes, in hexadecimal. ``Sampler(model, entropy=...)`` repeats the run.
    seed
        The ``rng`` argument, where it was an integer.
    euler_dt
        The model's ``dt`` if it takes Euler's steps, and else 0. Fits to its bursts then give the
        drift and diffusion of those steps, and not of a smooth flow through them.
    """

    model: str
    parameters: dict[str, Any]
    entropy: str
    seed: int | None = None
    euler_dt: float = 0.0
