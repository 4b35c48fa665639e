"""``eq.save`` and ``eq.load``: a ZIP file of one JSON document and its arrays."""

import json
import pathlib
import zipfile
import zlib
from typing import Any

import numpy as np

import eqfree
from eqfree.core.errors import InputError
from eqfree.core.files import PathLike, as_path, as_target, atomic_write
from eqfree.core.limits import require_memory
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
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(result: Any, path: PathLike) -> None:
    """Write a result, or a list or dictionary of results, for ``load``.

    The file appears whole or not at all. An earlier result at ``path`` is replaced; any other
    file there is left alone.
    """
    target = check_target(path)
    arrays: Arrays = {}
    document = {"format": FORMAT, "eqfree": eqfree.__version__, "result": encode(result, arrays)}
    with atomic_write(target) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(DOCUMENT, json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def check_target(path: PathLike) -> pathlib.Path:
    """Return the file that ``save`` would write, refusing one that holds something else."""
    target = as_target(path)
    if target.exists() and target.stat().st_size and not _begins_as_ours(target):
        raise InputError(
            f"{path} exists and is not a saved eqfree result, so it was not replaced. "
            "Choose another name, or delete it first."
        )
    return target


def load(path: PathLike) -> Any:
    """Read what ``save`` wrote to ``path``.

    No code in the file is run, and the model need not be installed.
    """
    source = as_path(path)
    try:
        ours = _begins_as_ours(source)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with zipfile.ZipFile(source) as archive:
            ours = ours or DOCUMENT in archive.namelist()
            return _read(archive)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    except _DAMAGE as error:
        if ours or source.stat().st_size == 0:
            raise InputError(f"{path} is damaged or incomplete: {error!r}") from error
        raise InputError(
            f"{path} was not written by eq.save. To read recorded data, use eq.read_series."
        ) from None


def _read(archive: zipfile.ZipFile) -> Any:
    listed = archive.getinfo(DOCUMENT)
    size = sum(member.file_size for member in archive.infolist())
    require_memory("it", size, "Load it on a larger one.")
    # NumPy would act on an array's header long before its member's checksum is reached.
    if damaged := archive.testzip():
        raise zipfile.BadZipFile(f"{damaged} fails its checksum")
    document = json.loads(archive.read(listed))
    if document["format"] != FORMAT:
        raise InputError(
            f"it has format {document['format']}, from eqfree {document['eqfree']}, and "
            f"this version reads format {FORMAT}. Upgrade eqfree."
        )
    return decode(document["result"], lambda name: _read_array(archive, name))


def _begins_as_ours(path: pathlib.Path) -> bool:
    with open(path, "rb") as file:
        return file.read(FIRST_NAME + len(DOCUMENT))[FIRST_NAME:] == DOCUMENT.encode()


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
