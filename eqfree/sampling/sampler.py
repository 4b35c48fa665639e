"""The one way to a simulator."""

import copy
import functools
import logging
import math
import numbers
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import BoolArray, FloatArray, IntArray, RngLike
from eqfree.core.bursts import Bursts
from eqfree.core.cost import Cost
from eqfree.core.errors import BudgetExceeded, InputError, shown
from eqfree.core.files import PathLike
from eqfree.core.inputs import as_count, as_floats, as_positive, as_times
from eqfree.core.limits import MOST_BURSTS_A_CALL, MOST_COARSE_VARIABLES, MOST_VALUES, require_size
from eqfree.core.provenance import Provenance
from eqfree.core.seeds import MIRRORED, draw_entropy, stream_key
from eqfree.core.variables import Variable, as_variables, box, unwrap
from eqfree.micro.identity import identified
from eqfree.micro.model import MicroModel
from eqfree.micro.parameters import plain_parameters, with_parameters
from eqfree.micro.request import Request, split_records
from eqfree.sampling.blocks import Block
from eqfree.sampling.execution import rerun, run_request
from eqfree.sampling.progress import Progress
from eqfree.sampling.store import Store, batch_name, describe_batch
from eqfree.sampling.workers import Workers

logger = logging.getLogger("eqfree")


@attrs.frozen
class FreshStream:
    """A stream that no name can collide with."""

    number: int


@attrs.define
class _Account:
    """What the samplers of one family share."""

    cost: Cost = Cost()
    streams: int = 0


class Sampler:
    """Runs bursts of a model, repeatably, and counts their cost.

    A burst's noise depends only on the entropy, the stream and the burst's number, so results are
    the same bits for any number of workers.

    Parameters
    ----------
    rng
        A seed, SeedSequence or Generator. None takes fresh entropy, which results record.
    workers
        A count or any Executor. A count gives threads to a compiled model (by default, all cores)
        and processes to any other (by default, it runs in this one).
    store
        A folder that keeps finished bursts. Running the same script on it again resumes.
    budget
        The most micro time (the summed length of all bursts) that may be spent.
    progress
        Whether to show a bar. By default it appears on long work in a terminal or notebook.
    timeout
        The seconds that one burst may take. Bursts then run on processes, which can be killed.
    entropy
        In place of ``rng``, the ``provenance.entropy`` of a result to repeat.
    black_box
        Whether drivers see only independent coarse paths. By default they cancel a compiled
        model's noise, wherever a trial shows a gain.
    """

    def __init__(
        self,
        model: MicroModel,
        *,
        rng: RngLike = None,
        workers: int | Executor | None = None,
        store: PathLike | None = None,
        budget: float | None = None,
        progress: bool | None = None,
        timeout: float | None = None,
        entropy: str | None = None,
        black_box: bool = False,
    ) -> None:
        if not isinstance(model, MicroModel):
            hint = f" Call it: {model.__name__}()." if isinstance(model, type) else ""
            raise InputError(f"The model must be a MicroModel instance, not {model!r}.{hint}")
        self.model = model
        self.entropy = draw_entropy(rng) if entropy is None else _parse_entropy(entropy, rng)
        self.workers = Workers(workers, timeout)
        self.budget = None if budget is None else as_positive(budget, "budget")
        self.progress = Progress(progress)
        self.black_box = black_box
        self._seed = int(rng) if isinstance(rng, numbers.Integral) else None
        self._account = _Account()
        self._store = None if store is None else Store(store)
        if self._store:
            recorded = self._store.recorded_entropy(self.entropy)
            self.entropy = recorded if rng is None and entropy is None else self.entropy

    def close(self) -> None:
        """End the worker processes now. They otherwise end with the sampler, or when idle."""
        self.workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @property
    def cost(self) -> Cost:
        """What this sampler, and those made from it by ``with_params``, have spent."""
        return self._account.cost

    @property
    def remaining(self) -> float:
        """The micro time left in the budget; infinite without one."""
        return math.inf if self.budget is None else self.budget - self.cost.micro_time

    @property
    def provenance(self) -> Provenance:
        """The model, parameters and entropy that repeat its results."""
        cls = type(self.model)
        name = f"{cls.__module__}:{cls.__qualname__}"
        parameters, entropy = plain_parameters(self.model), self.entropy.hex()
        return Provenance(name, parameters, entropy, self._seed, self.model.euler_dt())

    def with_params(self, **changes: Any) -> Self:
        """Return a sampler of the changed model that shares seeds, cost, workers and store."""
        return self.with_model(with_parameters(self.model, changes))

    def with_model(self, model: MicroModel) -> Self:
        """Return a sampler of another model that shares seeds, cost, workers and store."""
        sibling = copy.copy(self)
        sibling.model = model
        return sibling

    def fresh_stream(self) -> FreshStream:
        """Reserve an unused stream, to pass to several calls of ``sample``."""
        self._account.streams += 1
        return FreshStream(self._account.streams)

    def variables(self, dimension: int) -> tuple[Variable, ...]:
        """Return the model's coarse variables, with default names if it gives none."""
        return as_variables(self.model.variables, dimension)

    def can_lift(self, starts: FloatArray) -> BoolArray:
        """Say which of (k, d) starts lie within the model's bounds and are feasible."""
        low, high = box(self.variables(starts.shape[1]))
        inside = np.asarray(((low <= starts) & (starts <= high)).all(axis=1))
        if self.model.defines("feasible"):
            inside[inside] = [bool(self.model.feasible(start)) for start in starts[inside]]
        return inside

    def sample(
        self,
        x: ArrayLike,
        times: ArrayLike,
        n: int,
        *,
        stream: int | str | FreshStream | None = None,
        common: ArrayLike | None = None,
        antithetic: bool = False,
        martingale: bool = False,
    ) -> Bursts:
        """Run ``n`` bursts from each start, those of the first start first.

        Parameters
        ----------
        x : (d,) or (k, d) array
        times : (m,) array
            Absolute times to record, the first being the start.
        stream
            By default each call has fresh noise. Naming a stream again repeats its noise, which
            gives common random numbers.
        common : (k,) array of integers from 0, optional
            Starts with one label share their noise, and the bursts that do share a group.
        antithetic
            For a CompiledModel: run each second burst on the negated noise of the one before, in
            its group. ``n`` must be even.
        martingale
            For a ReactionNetwork: record each path's ``martingale``, its excess over what the
            propensities led one to expect.
        """
        starts, times, n = self._as_starts(x), as_times(times), as_count(n, "n")
        self._admit(starts, times, n)
        self._admit_reduction(n, antithetic, martingale)
        variables = self.variables(starts.shape[1])
        key = stream_key(
            self.entropy, _stream_name(self.fresh_stream() if stream is None else stream)
        )
        burst_numbers = _as_labels(common, len(starts))[:, None] * n + np.arange(n)
        if antithetic:
            burst_numbers[:, 1::2] = burst_numbers[:, ::2] | MIRRORED
        starts = np.repeat(starts, n, axis=0)
        request = Request(starts, burst_numbers.ravel(), times, key, bool(martingale))
        paths, known = split_records(self._run(request), request.dimension)
        rest = starts, request.groups, variables, self.provenance, known
        return Bursts.from_checked(times, unwrap(paths, variables, starts), *rest)

    def _as_starts(self, x: ArrayLike) -> FloatArray:
        starts = np.array(as_floats(x, "x"), ndmin=2, order="C")
        if starts.ndim != 2 or starts.size == 0:
            raise InputError(f"x must have shape (d,) or (starts, d), not {np.shape(x)}.")
        return starts

    def _admit(self, starts: FloatArray, times: FloatArray, n: int) -> None:
        """Refuse a request that is too large, outside the domain or over the budget."""
        advice = "Record fewer times, or sample in batches."
        require_size("coarse variables", starts.shape[1], MOST_COARSE_VARIABLES)
        require_size(
            "recorded values in one call", starts.size * n * times.size, MOST_VALUES, advice
        )
        require_size(
            "bursts in one call", len(starts) * n, MOST_BURSTS_A_CALL, "Sample in batches."
        )
        inside = self.can_lift(starts)
        if not inside.all():
            raise InputError(
                f"The start {shown(starts[np.argmin(inside)])} lies outside the model's domain: "
                "its variables' bounds, or what feasible() accepts."
            )
        needed = len(starts) * n * (times[-1] - times[0])
        if needed > self.remaining + 1e-9 * needed:
            raise BudgetExceeded(
                f"These bursts need micro time {needed:.4g}, but only {self.remaining:.4g} is left "
                f"of the budget of {self.budget:.4g}. Raise the budget. For a driver, you can also "
                "widen tol, or leave it out to get the best answer that the budget buys."
            )

    def _admit_reduction(self, n: int, antithetic: bool, martingale: bool) -> None:
        name, offered = type(self.model).__name__, self.model.variance_reduction()
        if antithetic and offered != "antithetic":
            raise InputError(
                f"antithetic=True negates the normals of an SDEModel or a CompiledModel, and "
                f"{name} is neither."
            )
        if antithetic and n % 2:
            raise InputError(f"Antithetic bursts come in pairs, so n must be even, not {n}.")
        if martingale and offered != "martingale":
            raise InputError(
                "martingale=True needs a ReactionNetwork whose propensities do not depend on "
                f"time, and {name} is not one."
            )

    def _run(self, request: Request) -> FloatArray:
        paths = np.empty(request.shape)
        began, done, reused = time.perf_counter(), 0, 0

        def count(bursts: int, stored: bool = False) -> None:
            nonlocal done, reused
            done, reused = done + bursts, reused + stored * bursts
            self.progress.advance(bursts * request.duration)

        try:
            with self.progress.task("sample"):
                self.progress.expect(len(request) * request.duration, at_least=True)
                if self._store:
                    self._run_stored(self._store, request, paths, count)
                else:
                    run_request(self.model, request, self.workers, paths, lambda r: count(len(r)))
        finally:
            seconds = time.perf_counter() - began
            cost = Cost(done, reused, done * request.duration, seconds)
            self._account.cost += cost
        logger.debug("Sampled %s", cost)
        return paths

    def _run_stored(
        self, store: Store, request: Request, paths: FloatArray, count: Callable[..., None]
    ) -> None:
        """Read the bursts that the store has, and store the others as they end."""
        with identified(self.model) as identity:
            again = functools.partial(rerun, self.model, self.workers)
            series = store.series(self.model, identity, again)
            name = batch_name(request)
            missing = np.flatnonzero(~store.fill([folder / name for folder in series], paths))
            count(len(request) - len(missing), stored=True)
            if not missing.size:
                return
            variables = self.variables(request.dimension)
            about = describe_batch(len(request), variables, self.provenance, identity)
            rest = request.part(missing)
            fresh = np.empty(rest.shape)

            def keep(rows: IntArray) -> None:
                count(len(rows))
                block = Block(missing[rows], rest.part(rows), fresh[rows], about)
                store.write(series[0] / name, block)

            run_request(self.model, rest, self.workers, fresh, keep)
            paths[missing] = fresh


def as_sampler(source: Sampler | MicroModel) -> Sampler:
    """Give a bare model a default sampler."""
    return source if isinstance(source, Sampler) else Sampler(source)


def _parse_entropy(text: str, rng: RngLike) -> bytes:
    if rng is not None:
        raise InputError("Give either rng or entropy, not both.")
    if not isinstance(text, str) or len(text) != 32 or text.strip("0123456789abcdef"):
        raise InputError(f"entropy must be 32 hexadecimal digits, not {text!r}.")
    return bytes.fromhex(text)


def _stream_name(stream: object) -> str:
    if isinstance(stream, FreshStream):
        return f"fresh {stream.number}"
    if isinstance(stream, numbers.Integral):
        return f"number {stream}"
    if isinstance(stream, str):
        return f"name {stream}"
    raise InputError(f"stream must be a whole number or text, not {stream!r}.")


def _as_labels(common: ArrayLike | None, count: int) -> IntArray:
    if common is None:
        return np.arange(count)
    labels = np.asarray(common)
    if labels.shape != (count,) or labels.dtype.kind not in "iu" or (labels < 0).any():
        raise InputError(f"common must hold a whole number from 0 for each of {count} starts.")
    require_size("labels in common", labels.max(), MOST_VALUES)
    return labels.astype(np.int64)
