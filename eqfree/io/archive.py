"""``eq.save`` and ``eq.load``: a ZIP file of one JSON document and its arrays."""

import json
import os
import pathlib
import secrets
import zipfile
import zlib
from typing import Any

import numpy as np

import eqfree
from eqfree.core.errors import InputError
from eqfree.io.records import Arrays, decode, encode

FORMAT = 1
DOCUMENT = "eqfree.json"
# The name of a ZIP file's first member stands at this offset.
FIRST_NAME = 30
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a result, or a list or dictionary of results, for ``load``.

    The file appears whole or not at all. An earlier result at ``path`` is replaced; any other
    file there is left alone.
    """
    target = check_target(path)
    arrays: Arrays = {}
    document = {"format": FORMAT, "eqfree": eqfree.__version__, "result": encode(result, arrays)}
    draft = target.with_name(f".eqfree-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(DOCUMENT, json.dumps(document, allow_nan=False))
                for name, array in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_target(path: str | os.PathLike[str]) -> pathlib.Path:
    """Return the file that ``save`` would write, refusing one that holds something else."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Call save(result, path); a {type(path).__name__} is not a path.")
    target = pathlib.Path(path).expanduser().resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    if target.exists() and target.stat().st_size and not _begins_as_ours(target):
        raise InputError(
            f"{path} exists and is not a saved eqfree result, so it was not replaced. "
            "Choose another name, or delete it first."
        )
    return target


def load(path: str | os.PathLike[str]) -> Any:
    """Read what ``save`` wrote. No code in the file is run, and the model need not be installed."""
    source = pathlib.Path(path).expanduser()
    try:
        ours = _begins_as_ours(source)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with zipfile.ZipFile(source) as archive:
            document = json.loads(archive.read(DOCUMENT))
            ours = True
            if document["format"] != FORMAT:
                raise InputError(
                    f"it has format {document['format']}, from eqfree {document['eqfree']}, and "
                    f"this version reads format {FORMAT}. Upgrade eqfree."
                )
            return decode(document["result"], lambda name: _read_array(archive, name))
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except _DAMAGE as error:
        if ours:
            raise InputError(f"{path} is damaged or incomplete: {error!r}") from error
        raise InputError(
            f"{path} was not written by eq.save. To read recorded data, use eq.read_series."
        ) from None


def _begins_as_ours(path: pathlib.Path) -> bool:
    with open(path, "rb") as file:
        return file.read(FIRST_NAME + len(DOCUMENT))[FIRST_NAME:] == DOCUMENT.encode()


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is tested only at the member's end.
        if member.read(1):
            raise ValueError(f"{name} is longer than its array")
    return array
