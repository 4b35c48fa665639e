"""Keeping numba's disk cache fresh, and of bounded size."""

import collections
import contextlib
import functools
import hashlib
import os
import pathlib
from collections.abc import Iterable

import llvmlite.binding

# For each folder. A model takes about 0.2 MB for each version of its code.
MOST_BYTES = 64_000_000


def digest_of(files: Iterable[pathlib.Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


@functools.cache
def stamp() -> str:
    """Return a mark for the names of cache files, which changes with any kernel or the processor.

    numba watches only a kernel's own file, not those of its helpers. And unlike processors that
    share a folder would race for one file name.
    """
    sources = digest_of(pathlib.Path(__file__).parent.rglob("*.py"))
    return f"_{sources[:8]}_{llvmlite.binding.get_host_cpu_name()}"


@functools.cache
def prune(folder: str, most_bytes: int = MOST_BYTES) -> None:
    """Delete the kernels that were used longest ago, down to this size, once in a process."""
    kernels = collections.defaultdict(list)
    # Another process may be pruning too. A missing file only makes numba compile again.
    with contextlib.suppress(OSError):
        for file in os.scandir(folder):
            if file.name.endswith((".nbc", ".nbi")):
                kernels[file.name.rpartition(".py")[0]].append(file)
        for files in sorted(kernels.values(), key=_last_use, reverse=True):
            most_bytes -= sum(file.stat().st_size for file in files)
            if most_bytes < 0:
                # The index goes last: a new one must never point to old code.
                for file in sorted(files, key=lambda file: file.name.endswith(".nbi")):
                    os.remove(file)


def _last_use(files: list[os.DirEntry[str]]) -> float:
    return max(max(file.stat().st_atime, file.stat().st_mtime) for file in files)
