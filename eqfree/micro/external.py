"""Simulators that are programs."""

import os
import pathlib
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_point, as_positive, as_times
from eqfree.micro.commands import STDERR, run_command
from eqfree.micro.model import MicroModel
from eqfree.micro.plain_seed import plain_seed
from eqfree.micro.request import BurstFault, describe
from eqfree.micro.resampling import resample

STDERR_BYTES = 2000


@attrs.frozen(kw_only=True)
class ExternalModel(MicroModel):
    """A program that is run once for each burst, in a new folder, without a shell.

    Give it ``dt``, ``command`` and ``read``. The program's standard output goes to
    ``eqfree.stdout`` in the folder. The folder is kept if the burst fails.

    Parameters
    ----------
    timeout
        The seconds that one burst may take.
    scratch
        Where the folders are made; by default, the system's place for temporary files.
    """

    timeout: float | None = attrs.field(default=None, repr=False)
    scratch: str | os.PathLike[str] | None = attrs.field(default=None, repr=False)

    # Raising the time-out after a failure must not lose the bursts in a store.
    _inert_fields: ClassVar = ("timeout", "scratch")

    def command(
        self, x: FloatArray, times: FloatArray, seed: int, workdir: pathlib.Path
    ) -> Sequence[Any]:
        """Write any input files into ``workdir``, and return the program and its arguments.

        ``seed`` lies from 1 to 2**31 - 1. Arguments may be text, numbers or paths.
        """
        raise self.missing("command(x, times, seed, workdir)")

    def read(self, workdir: pathlib.Path) -> tuple[ArrayLike, ArrayLike]:
        """Return the absolute times (k,) that the program wrote, and its coarse state (k, d)."""
        raise self.missing("read(workdir)")

    def simulate(self, x: FloatArray, times: FloatArray, rng: np.random.Generator) -> FloatArray:
        x, times, seed = as_point(x, "x"), as_times(times), plain_seed(rng)
        timeout = None if self.timeout is None else as_positive(self.timeout, "timeout")
        if self.scratch is not None:
            os.makedirs(self.scratch, exist_ok=True)
        workdir = pathlib.Path(tempfile.mkdtemp(prefix="eqfree-", dir=self.scratch)).absolute()
        argv: list[str] = []
        keep = False
        try:
            argv = self._as_argv(self.command(x.copy(), times.copy(), seed, workdir), workdir)
            _require_success(run_command(argv, workdir, timeout), timeout)
            written, values = self._read_pair(workdir)
            return resample(written, values, times, self.time_step(), x.size)
        except InputError:
            raise
        except Exception as error:
            keep = True
            raise BurstFault(_report(describe(error), argv, seed, workdir)) from error
        finally:
            if not keep:
                shutil.rmtree(workdir, ignore_errors=True)

    def _read_pair(self, workdir: pathlib.Path) -> tuple[ArrayLike, ArrayLike]:
        try:
            output = self.read(workdir)
        except InputError:
            raise
        except Exception as error:
            raise BurstFault(f"its output is missing or unreadable. {describe(error)}") from error
        try:
            written, values = output
        except (TypeError, ValueError):
            raise BurstFault("read did not return a pair, (times, values).") from None
        return written, values

    def _as_argv(self, command: Sequence[Any], workdir: pathlib.Path) -> list[str]:
        if not isinstance(command, list | tuple) or not command:
            raise InputError(
                f"{type(self).__name__}.command must return a list, the program and then each "
                f"argument, not {command!r}. No shell is there to split a line."
            )
        argv = [_as_text(item, workdir) for item in command]
        # The program runs in workdir, but was named from where the user stands.
        program = shutil.which(str(workdir / argv[0])) or shutil.which(argv[0])
        return [os.path.abspath(program) if program else argv[0], *argv[1:]]


def _as_text(item: Any, workdir: pathlib.Path) -> str:
    if isinstance(item, os.PathLike) and os.path.exists(item) and not (workdir / item).exists():
        return os.path.abspath(item)
    return os.fsdecode(item) if isinstance(item, bytes | os.PathLike) else str(item)


def _require_success(status: int | None, timeout: float | None) -> None:
    if status is None:
        raise BurstFault(f"it timed out, and was killed after timeout = {timeout:g} s.")
    if status < 0:
        raise BurstFault(f"it was killed by signal {-status}.")
    if status:
        raise BurstFault(f"it ended with exit status {status}.")


def _report(cause: str, argv: list[str], seed: int, workdir: pathlib.Path) -> str:
    lines = [cause, f"Seed: {seed}", f"Kept folder: {workdir}"]
    if argv:
        lines.append(f"Command, run in that folder: {shlex.join(argv)}")
    if (workdir / STDERR).is_file():
        with (workdir / STDERR).open("rb") as file:
            file.seek(max((workdir / STDERR).stat().st_size - STDERR_BYTES, 0))
            lines.append(
                f"End of stderr: {file.read().decode(errors='replace').strip() or '(empty)'}"
            )
    return "\n".join(lines)
