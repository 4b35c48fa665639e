"""What makes two models the same simulator: fields, code, input files and ``cache_token``."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from eqfree.micro.fingerprint import Survey, fingerprint

# Smaller files are read every time, since two quick edits can leave the same time stamp.
LARGE_FILE_BYTES = 2**24

# Digests that a model reached by running, each with the digest that it began from.
_ORIGINS: dict[str, str] = {}
# Files that changed while a model ran.
_OUTPUTS: set[str] = set()


@attrs.frozen
class Identity:
    """A model as it is now.

    Attributes
    ----------
    key
        A digest of its fields, code and globals, with the content of files held as paths.
    files
        The digests of files whose names it holds as text. These may be inputs or logs.
    """

    key: str
    files: Mapping[str, str]

    def has_inputs(self, files: Mapping[str, str]) -> bool:
        """Say whether ``files`` are as they are now, but for those that the simulator writes."""
        shared = (self.files.keys() & files.keys()) - _OUTPUTS
        return all(self.files[name] == files[name] for name in shared)


@contextlib.contextmanager
def identified(model: Any) -> Iterator[Identity]:
    """Give the model's identity, for a stretch in which it runs.

    What the simulator itself does to its globals meanwhile, such as filling a cache or counting
    calls, is no edit, and leaves the key as it was.
    """
    code, fields = _surveys(model)
    origins = [_ORIGINS.get(survey.digest, survey.digest) for survey in (code, fields)]
    key = fingerprint(None, origins, _digests(code.paths | fields.paths), model.cache_token())
    named = _digests((code.texts | fields.texts) - _OUTPUTS)
    try:
        with noting_outputs(Identity(key, named)) as identity:
            yield identity
    finally:
        _ORIGINS.update(zip((survey.digest for survey in _surveys(model)), origins, strict=True))


def _surveys(model: Any) -> tuple[Survey, Survey]:
    """Walk the class apart from the fields, since models of other parameters share its globals."""
    cls = type(model)
    return Survey(cls, deep=True), Survey(model, cls.__qualname__, deep=True, omit=cls)


@contextlib.contextmanager
def noting_outputs(identity: Identity) -> Iterator[Identity]:
    """Take the named files that change in this stretch for the simulator's own output."""
    try:
        yield identity
    finally:
        now = _digests(identity.files.keys() - _OUTPUTS)
        _OUTPUTS.update(name for name in now if now[name] != identity.files[name])


def _digests(names: Iterable[str]) -> dict[str, str]:
    digests = {}
    for name in sorted(filter(os.path.isfile, names)):
        # A file that cannot be read here is no input of a burst that is run here.
        with contextlib.suppress(OSError):
            status = os.stat(name)
            read = _digest if status.st_size > LARGE_FILE_BYTES else _digest.__wrapped__
            digests[name] = read(name, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return digests


@functools.lru_cache
def _digest(name: str, *stamp: int) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
