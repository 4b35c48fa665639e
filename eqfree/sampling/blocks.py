"""One file of a store: finished bursts, with all that is needed to read or rerun them."""

import contextlib
import hashlib
import io
import json
import logging
import os
import pathlib
import uuid
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.micro.request import Request

logger = logging.getLogger("eqfree")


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
    partial = folder / f"{uuid.uuid4().hex}.partial"
    try:
        partial.write_bytes(content.getvalue())
        os.replace(partial, folder / f"{_checksum(folder, content.getvalue())}.npz")
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


def read_blocks(folder: pathlib.Path, *, tidy: bool = False) -> Iterator[Block]:
    """Yield the sound blocks of a batch. With ``tidy``, delete the damaged ones."""
    for file in sorted(folder.glob("*.npz")):
        try:
            content = file.read_bytes()
        except FileNotFoundError:  # another run has tidied it away
            continue
        if _checksum(folder, content) != file.stem:
            logger.warning("The stored block %s is damaged, and is passed over.", file)
            if tidy:
                file.unlink(missing_ok=True)
            continue
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            names = attrs.fields_dict(Request).keys() & arrays.keys()
            request = Request(**{name: arrays[name][()] for name in names})
            about = json.loads(arrays["about"].item())
            yield Block(arrays["rows"], request, arrays["paths"], about)


def _checksum(folder: pathlib.Path, content: bytes) -> str:
    # The folder's name counts, so that a block that strays into another batch is not taken.
    return hashlib.sha256(os.fsencode(folder.name) + content).hexdigest()[:32]
