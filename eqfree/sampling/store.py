"""Finished bursts on disk. ``docs/parallel.md`` describes the format."""

import contextlib
import hashlib
import logging
import os
import pathlib
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import EqfreeError, InputError
from eqfree.core.files import PathLike, as_path, draft_beside
from eqfree.core.limits import require_memory
from eqfree.core.provenance import Provenance
from eqfree.core.variables import Variable
from eqfree.micro.identity import Identity, identified, noting_outputs
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Request, run_checked, split_records
from eqfree.sampling.blocks import DIGEST, Block, block_files, read_blocks, set_aside, write_block

logger = logging.getLogger("eqfree")

FORMAT = 1
# Raised whenever the noise that a burst gets from its key and number changes.
STREAMS = 1
# Another processor may round differently, by this share of a path's range.
RERUN_ROUNDING = 1e-10

Rerun: TypeAlias = Callable[[Request], FloatArray]


class StoreError(EqfreeError, OSError):
    """A store cannot be written or read."""


class Store:
    """A folder of finished bursts, by model, series and batch.

    A series holds the bursts of one simulator. Models that look alike can differ in what the key
    cannot see, such as an environment variable, so a series is used only once one of its bursts
    has been run again with the same result.
    """

    def __init__(self, path: PathLike) -> None:
        self.folder = _data_folder(path)
        self._series: dict[str, tuple[Identity, list[pathlib.Path]]] = {}

    def recorded_entropy(self, offered: bytes) -> bytes:
        """Return the entropy of the first run on this store, which may be this one."""
        home = self.folder / "entropy"
        with self.reporting():
            if not home.exists():
                draft = draft_beside(home)
                draft.mkdir(parents=True)
                (draft / offered.hex()).touch()
                # Of two runs that begin together, only one can rename its folder into place.
                with contextlib.suppress(OSError):
                    draft.rename(home)
                shutil.rmtree(draft, ignore_errors=True)
            if not any(home.glob(DIGEST)):  # some tools do not copy empty files
                (home / offered.hex()).touch()
            return bytes.fromhex(min(home.glob(DIGEST)).name)

    def series(self, model: MicroModel, identity: Identity, rerun: Rerun) -> list[pathlib.Path]:
        """Return the folders that hold this model's bursts. New ones go into the first."""
        known = self._series.get(identity.key)
        if known is None or not identity.has_inputs(known[0].files):
            home = self.folder / "bursts" / f"{identity.key}-{STREAMS}"
            with self.reporting():
                witnesses = {path: _witness(model, path) for path in sorted(home.glob("*/"))}
            found = [
                path
                for path, witness in witnesses.items()
                if witness and _is_repeated(witness, model, identity, rerun)
            ]
            known = self._series[identity.key] = identity, found or [home / uuid.uuid4().hex[:12]]
        return known[1]

    def fill(self, batches: list[pathlib.Path], paths: FloatArray) -> BoolArray:
        """Copy a batch's stored bursts into ``paths``, and say which rows they were."""
        found = np.zeros(len(paths), dtype=bool)
        with self.reporting():
            for folder in batches:
                for block in read_blocks(folder, set_aside):
                    paths[block.rows], found[block.rows] = block.paths, True
        return found

    def write(self, batch: pathlib.Path, block: Block) -> None:
        with self.reporting():
            write_block(batch, block)

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except OSError as error:
            raise StoreError(
                f"The store {self.folder.parent} cannot be used: {error}. The bursts that it holds "
                "are safe; mend this and run again to resume."
            ) from error


def batch_name(request: Request) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, attrs.astuple(request, recurse=False)):
        digest.update(f"{array.shape}".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()[:32]


def describe_batch(
    count: int, variables: tuple[Variable, ...], provenance: Provenance, identity: Identity
) -> dict[str, Any]:
    return {
        "bursts": count,
        "variables": [attrs.asdict(variable) for variable in variables],
        "provenance": attrs.asdict(provenance),
        "files": dict(identity.files),
    }


def open_store(
    path: PathLike, *, model: MicroModel | None = None, unfinished: bool = False
) -> list[Bursts]:
    """Read a store: one Bursts for each call of ``sample``, oldest first.

    Parameters
    ----------
    path
        The folder that was given as ``store=``.
    model
        Keep only the bursts of this model, with its present parameters and code.
    unfinished
        Include the batches that lack some bursts, or have damaged ones. Those that ended are not
        a fair sample, if the rest failed or were slow.
    """
    store = Store(path)
    if not store.folder.is_dir():
        raise InputError(f"There is no store at {os.fspath(path)}.")
    if model is None:
        series = list(store.folder.glob("bursts/*/*/"))
    else:
        with identified(model) as identity:
            series = store.series(model, identity, lambda r: run_checked(model.runner(r), r))
    # Runs that began together hold copies of one another's batches.
    batches: dict[object, Bursts] = {}
    with store.reporting():
        folders = [folder for home in series for folder in home.glob("*/")]
        size = sum(file.stat().st_size for folder in folders for file in block_files(folder))
        require_memory(f"The store {path}", size, "Give model=, to read one model's bursts.")
        for folder in sorted(folders, key=lambda folder: folder.stat().st_mtime_ns):
            if bursts := _read_batch(folder, unfinished):
                content = hashlib.sha256(bursts.paths.tobytes()).digest()
                batches.setdefault((folder.parts[-3], folder.name, content), bursts)
    return list(batches.values())


def _read_batch(folder: pathlib.Path, unfinished: bool) -> Bursts | None:
    damaged: list[pathlib.Path] = []
    blocks = list(read_blocks(folder, damaged.append))
    bursts = _joined(blocks) if blocks else None
    if unfinished or (bursts and len(bursts) == blocks[0].about["bursts"]):
        return bursts
    if damaged:
        raise StoreError(
            f"The stored block {damaged[0]} is damaged or incomplete. Run the script again to "
            "recompute it, or give unfinished=True to read the sound blocks."
        )
    return None


def _joined(blocks: list[Block]) -> Bursts:
    _, order = np.unique(np.concatenate([block.rows for block in blocks]), return_index=True)
    columns = [(block.paths, block.request.starts, block.request.groups) for block in blocks]
    paths, starts, groups = (np.concatenate(column)[order] for column in zip(*columns, strict=True))
    about = blocks[0].about
    variables = [Variable(**fields) for fields in about["variables"]]
    provenance = Provenance(**about["provenance"])
    paths, martingale = split_records(paths, starts.shape[1])
    return Bursts(blocks[0].request.times, paths, starts, groups, variables, provenance, martingale)


def _data_folder(path: PathLike) -> pathlib.Path:
    root, ours = as_path(path, "store"), f"eqfree-store-v{FORMAT}"
    if root.exists() and not root.is_dir():
        raise InputError(f"A store is a folder, but {root} is a file.")
    root = root.parent if root.name == ours else root
    for folder in root.glob("eqfree-store-v*"):
        if folder.name != ours and re.fullmatch(r"eqfree-store-v\d+", folder.name):
            raise InputError(
                f"{root} holds {folder.name}, and this release of eqfree reads version {FORMAT} of "
                "the format. Upgrade eqfree, or name another folder."
            )
    return root / ours


def _witness(model: MicroModel, series: pathlib.Path) -> Block | None:
    """Pick a long and lively burst, since a short one may not feel a change to the simulator."""
    firsts = (next(read_blocks(batch), None) for batch in sorted(series.glob("*/")))
    block = max(filter(None, firsts), key=lambda block: block.request.duration, default=None)
    if block is None:
        return None
    liveliest = np.count_nonzero(np.diff(block.paths, axis=1), axis=(1, 2)).argmax()
    labels = model.inseparable(block.request)
    rows = np.flatnonzero(labels == labels[liveliest])
    return Block(block.rows[rows], block.request.part(rows), block.paths[rows], block.about)


def _is_repeated(witness: Block, model: MicroModel, identity: Identity, rerun: Rerun) -> bool:
    """Say whether the simulator of today is the one that ran a stored burst."""
    with noting_outputs(identity):
        now = rerun(witness.request)
    if identity.has_inputs(witness.about["files"]):
        if _agree(now, witness.paths):
            return True
        if not _agree(now, rerun(witness.request)):
            if model.cache_token() is not None:
                return True
            raise InputError(
                f"{type(model).__name__} does not repeat a burst from its seed, so eqfree cannot "
                "tell whether the stored bursts are from this simulator. Draw all its randomness "
                "from rng. If it cannot repeat, as on some GPUs, vouch for the store: define "
                "cache_token() to return a version that you change with the simulator."
            )
    logger.info("The store has bursts of another version of the simulator, which are not used.")
    return False


def _agree(one: FloatArray, other: FloatArray) -> bool:
    reach = RERUN_ROUNDING * np.ptp(other, axis=1, keepdims=True)
    return bool((np.abs(one - other) <= reach).all())
