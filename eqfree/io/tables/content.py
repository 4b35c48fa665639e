"""A file's bytes, unpacked and in one encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import pathlib
import zlib
from typing import Any

from eqfree.core.errors import InputError
from eqfree.core.limits import require_size

MOST_BYTES = 2**31
# Asking for the most in one read would allocate it, however small the file.
PIECE_BYTES = 2**20
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_content(path: pathlib.Path) -> bytes:
    """Read a file, decompressing it if its ending says so."""
    content = io.BytesIO()
    try:
        _require_readable(path.stat().st_size)
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while content.write(file.read(PIECE_BYTES)):
                _require_readable(content.tell())
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{getattr(error, 'strerror', None) or error}.") from error
    return content.getvalue()


def _require_readable(size: int) -> None:
    require_size("bytes", size, MOST_BYTES, "Load it in parts, and fit the list of them.")


def as_plain_text(content: bytes) -> bytes:
    """Return text as UTF-8 with no byte-order mark, and with line feeds only."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    if b"\0" in content[:16] or content.startswith(b"PK\3\4"):
        raise InputError("it is neither text nor a .npy array. Save it as CSV, in UTF-8.")
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content.isascii():
        try:
            content.decode()
        except UnicodeDecodeError:
            # What a spreadsheet on Windows writes, in the Americas and western Europe.
            content = content.decode("cp1252", "replace").encode()
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content
