"""From a user's ``rng`` to the keys of random streams."""

import hashlib

import numpy as np

from eqfree.core.arrays import RngLike, WordArray
from eqfree.core.errors import InputError

# A compiled burst whose number has this bit set takes the negated normals of the one without it.
MIRRORED = 1 << 62


def draw_entropy(rng: RngLike) -> bytes:
    """Take 16 bytes from ``rng``. Drawing, unlike spawning, leaves a SeedSequence unchanged."""
    try:
        return np.random.default_rng(rng).bytes(16)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number from 0, a SeedSequence or a Generator, not {rng!r}."
        ) from None


def stream_key(entropy: bytes, name: str = "") -> WordArray:
    """Return the 128-bit key, as two words, of the stream that has this name."""
    digest = hashlib.blake2b(name.encode(), key=entropy, digest_size=16).digest()
    return np.frombuffer(digest, dtype="<u8").astype(np.uint64)


def burst_generator(key: WordArray, number: int) -> np.random.Generator:
    """Return the NumPy generator of one burst of a Python model."""
    words = np.array([*key, number], dtype="<u8").view("<u4")
    return np.random.default_rng(words)
