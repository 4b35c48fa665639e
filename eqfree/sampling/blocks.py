"""One file of a store: finished bursts, with all that is needed to read or rerun them."""

import contextlib
import hashlib
import io
import json
import logging
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.files import atomic_write
from eqfree.micro.request import Request

logger = logging.getLogger("eqfree")

# As a pattern of file names.
DIGEST = "[0-9a-f]" * 32


@attrs.frozen(eq=False)
class Block:
    """Some bursts of a batch.

    Attributes
    ----------
    rows : (n,) array
        Their places in the batch.
    about
        The batch's size, its variables and its provenance, as plain data.
    """

    rows: IntArray
    request: Request
    paths: FloatArray
    about: dict[str, Any]


def write_block(folder: pathlib.Path, block: Block) -> None:
    """Write a block under its checksum. It appears whole or not at all."""
    content = io.BytesIO()
    arrays = attrs.asdict(block.request, recurse=False)
    about = np.bytes_(json.dumps(block.about))
    np.savez(content, rows=block.rows, paths=block.paths, about=about, **arrays)
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{_checksum(folder, content.getvalue())}.npz"
    # Another run may be reading its copy, which Windows would not let this one replace.
    if not target.exists():
        with atomic_write(target, sync=False) as file:
            file.write(content.getbuffer())


def block_files(folder: pathlib.Path) -> list[pathlib.Path]:
    """List a batch's blocks, and none of the files that others have put among them."""
    return sorted(folder.glob(f"{DIGEST}.npz"))


def read_blocks(
    folder: pathlib.Path, on_damage: Callable[[pathlib.Path], object] | None = None
) -> Iterator[Block]:
    """Yield the sound blocks of a batch, and call ``on_damage`` with each other one's file."""
    for file in block_files(folder):
        try:
            content = file.read_bytes()
        except FileNotFoundError:  # another run has set it aside
            continue
        if _checksum(folder, content) == file.stem:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                names = attrs.fields_dict(Request).keys() & arrays.keys()
                request = Request(**{name: arrays[name][()] for name in names})
                about = json.loads(arrays["about"].item())
                yield Block(arrays["rows"], request, arrays["paths"], about)
        elif on_damage:
            on_damage(file)


def set_aside(file: pathlib.Path) -> None:
    """Make room for a damaged block's bursts to be stored again."""
    logger.warning("The stored block %s is damaged, so its bursts are run again.", file)
    with contextlib.suppress(FileNotFoundError):
        file.replace(file.with_suffix(".damaged"))


def _checksum(folder: pathlib.Path, content: bytes) -> str:
    # The folder's name counts, so that a block that strays into another batch is not taken.
    return hashlib.sha256(os.fsencode(folder.name) + content).hexdigest()[:32]
