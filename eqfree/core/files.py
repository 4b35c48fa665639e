"""Checking the paths that users give, and writing a file whole or not at all."""

import contextlib
import os
import pathlib
import uuid
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from eqfree.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def as_path(path: PathLike, name: str = "path") -> pathlib.Path:
    """Return an absolute path, with ``~`` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{name} must be text or a pathlib.Path, not a {type(path).__name__}.")
    if not os.fspath(path):
        raise InputError(f"{name} is empty.")
    return pathlib.Path(os.path.expanduser(path)).absolute()


def as_target(path: PathLike) -> pathlib.Path:
    """Return the file that writing to ``path`` would make or replace, if it may."""
    target = as_path(path).resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    for place in (target.parent, target):
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"Cannot write {path}: {place} is read-only.")
    return target


def draft_beside(target: pathlib.Path) -> pathlib.Path:
    """Return a new name from which ``target`` is one rename away."""
    return target.with_name(f"{uuid.uuid4().hex}.partial")


@contextlib.contextmanager
def atomic_write(target: pathlib.Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Give a file that takes the place of ``target`` once it is whole.

    Without ``sync`` it is quicker, and a power cut may leave it damaged.
    """
    draft = draft_beside(target)
    try:
        with open(draft, "xb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        # There may be no earlier file, and some network drives keep no permissions.
        with contextlib.suppress(OSError):
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
