"""Integrating a lattice model on a small part of its domain."""

from collections.abc import Sequence
from typing import cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, EqfreeError, InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.inputs import as_times, as_tolerance
from eqfree.core.provenance import Provenance
from eqfree.core.results.patch_solution import PatchSolution
from eqfree.core.variables import Variable, as_variables
from eqfree.drivers.common.reporting import LOGGER, Callback, report_is_due, wants_stop
from eqfree.drivers.patches.axis import Axis
from eqfree.drivers.patches.gaps import Gaps, along_axes
from eqfree.drivers.patches.grid import Boundary, Grid, Initial
from eqfree.drivers.patches.layout import finer, lay_out, too_large
from eqfree.drivers.patches.resolution import Resolution
from eqfree.drivers.patches.stepping import FEWEST_STEPS, advance, largest
from eqfree.drivers.patches.stiffness import with_stiffness
from eqfree.drivers.patches.suitability import require_local, require_smooth_medium
from eqfree.drivers.patches.system import PatchSystem
from eqfree.micro.model import MicroModel
from eqfree.micro.parameters import plain_parameters
from eqfree.micro.patch import PatchModel

# Where the data are rough the error falls only as the patches' distance, and the check then has
# two thirds of it. Its gap is the other third.
SAFETY = 3.0
# The error of a time step, as a share of a field's range and of tol.
STEP_ERROR, STEP_SHARE = 1e-7, 1e-3
# The intervals allow for this many steps' errors.
STEP_MARGIN = 30.0
# The share of a field's range that rounding may cost in a step.
MOST_ROUNDING = 1e-3
MOST_VALUES = 10**8


def integrate_patches(
    model: PatchModel,
    u0: Initial,
    times: ArrayLike,
    *,
    domain: ArrayLike,
    boundary: Boundary = None,
    periodic: bool | Sequence[bool] | None = None,
    patches: int | Sequence[int] | None = None,
    size: int | Sequence[int] | None = None,
    order: int | str = 6,
    tol: ArrayLike | None = None,
    callback: Callback | None = None,
) -> PatchSolution:
    """Simulate a lattice on small patches, whose edges are interpolated across the gaps.

    The coarse field converges to that of the whole lattice as the patches' distance to the power
    ``order``. Its interval comes from a second run on more patches at a higher order.

    Parameters
    ----------
    u0
        The field at ``times[0]``: a function of position, as ``PatchModel.rate`` is given it, or
        a constant. For several fields, one value each.
    domain
        ``(low, high)``, or a pair for each of two directions. Lattice points lie at ``low`` plus
        multiples of the model's spacing.
    boundary
        The values on the walls: a constant, or a function of position and time.
    periodic
        For each direction. By default all are periodic, or with ``boundary`` none.
    patches, size
        The number of patches, and of inner points in each, per direction. By default 16 patches
        (8 x 8 on a plane) of the fewest points that the medium allows.
    order
        2, 4, 6 or "spectral".
    tol
        The wanted half-width; one number, or one per field. Patches are added until it is met.
    callback
        Called with the partial PatchSolution as times are reached. Returning True stops the run.

    Raises
    ------
    ConvergenceError, SimulationError
        With the partial PatchSolution as ``.result``.
    """
    if not isinstance(model, PatchModel):
        raise InputError(f"The model must be an instance of an eq.PatchModel, not {model!r}.")
    names = model.variables or "u"
    variables = as_variables(names, 1 if isinstance(names, Variable | str) else len(names))
    periodic = boundary is None if periodic is None else periodic
    axes, times = lay_out(model, domain, periodic, patches, size, order), as_times(times)
    if all(axis.periodic for axis in axes) != (boundary is None):
        raise InputError("Give boundary values if, and only if, a direction is not periodic.")
    if limit := too_large(axes, len(variables)):
        raise InputError(f"These patches have {limit}. Use fewer or smaller ones.")
    tolerance = None if tol is None else as_tolerance(tol, len(variables))
    care = tolerance
    while True:
        run = _Run(model, u0, boundary, times, variables, axes)
        try:
            done = run.solve(care, callback)
        except EqfreeError as error:
            error.result = run.summary() if run.values else None
            raise
        result = run.summary(done)
        excess = 0.0 if tolerance is None else float((result.u.half_width / tolerance).max())
        LOGGER.info("%s patches: %.3g of tol", [axis.count for axis in axes], excess)
        if not done or excess <= 1:
            return result
        care = None if care is None else care / min(excess, 100)
        axes = _more_patches(axes, excess, attrs.evolve(result, converged=False))


def _more_patches(axes: list[Axis], excess: float, partial: PatchSolution) -> list[Axis]:
    order = 8 if isinstance(partial.order, str) else partial.order
    more = finer(axes, False, float(np.clip(1.1 * excess ** (1 / order), 1.3, 2.5)))
    limit = too_large(more, len(partial.variables))
    if not limit and any(a.count == b.count for a, b in zip(more, finer(more, True), strict=True)):
        limit = "no gaps between them"
    if limit:
        raise ConvergenceError(
            f"The half-width is {excess:.3g} times tol, and more patches would have {limit}. The "
            "field may vary on the scale of a patch. Ask for a wider tol, or try another order.",
            partial,
        )
    return more


@attrs.define(eq=False)
class _Run:
    """Advances the patches, and the finer ones that check them, side by side."""

    model: PatchModel
    u0: Initial
    boundary: Boundary
    times: FloatArray
    variables: tuple[Variable, ...]
    axes: list[Axis]
    values: list[FloatArray] = attrs.Factory(list)
    widths: list[FloatArray] = attrs.Factory(list)
    micro: FloatArray = attrs.Factory(lambda: np.empty(0))

    def solve(self, tol: FloatArray | None, callback: Callback | None) -> bool:
        """Say whether the last time was reached, rather than the callback stopping the run."""
        fields, times = len(self.variables), self.times
        main, check = (
            PatchSystem(self.model, axes, fields, self.boundary)
            for axes in (self.axes, finer(self.axes, check=True))
        )
        if times.size * fields * np.prod(main.counts) > MOST_VALUES:
            raise InputError(
                f"The result would hold over {MOST_VALUES:.0e} values. Give fewer times."
            )
        start, careful = self._initial(main), self._initial(check)
        gaps = Gaps(check)
        careful += gaps.missed(self._initial)
        check.source = gaps.missed_sources(self.model, start, times)
        sizes, padded = self._sizes(check, careful), main.padded(start.ravel(), times[0])
        require_local(main, padded, times[0], sizes)
        require_smooth_medium(main, padded, times[0], sizes)
        axes = with_stiffness(self.model, main, padded, times[0], sizes)
        main.couple(axes)
        check.couple(finer(axes, check=True))
        errors = np.minimum(STEP_ERROR * sizes, np.inf if tol is None else STEP_SHARE * tol)
        errors = np.maximum(errors, self._rounding(main, start, sizes))
        self._record(main, padded[main.inner], np.zeros(fields))
        resampling = [a.resampling(b.centres) for a, b in zip(check.axes, self.axes, strict=True)]
        runs = [advance(*run, times, sizes, errors) for run in ((main, start), (check, careful))]
        resolution = Resolution(main, check)
        for row, (state, other) in enumerate(zip(*runs, strict=True)):
            coarse = main.coarse(state), check.coarse(other)
            apart = np.abs(coarse[0] - along_axes(resampling, coarse[1]))
            # One width for all patches, since the gap has zeros where the error has none.
            widest = apart.reshape(-1, fields).max(axis=0) + resolution.unresolved(*coarse)
            growth = np.maximum(np.ptp(state.reshape(fields, -1), axis=1) / sizes, 1.0)
            growth = np.maximum(growth, largest(state, sizes) / largest(start, sizes))
            self._record(main, state, SAFETY * widest + STEP_MARGIN * errors * growth)
            if report_is_due(row) and wants_stop(callback, self.summary):
                return False
        return True

    def _initial(self, grid: Grid) -> FloatArray:
        return grid.evaluate(self.u0, "u0", grid.x[grid.inner])

    def _sizes(self, system: PatchSystem, start: FloatArray) -> FloatArray:
        """Return each field's range: from its start, its walls, or failing those its sources."""
        times, fields = np.linspace(self.times[0], self.times[-1], 8), system.fields
        padded = np.array([system.padded(start.ravel(), t).reshape(fields, -1) for t in times])
        rates = np.array([system.rate(t, start.ravel()).reshape(fields, -1) for t in times])
        ranges, peaks = np.ptp(padded, axis=(0, 2)), np.abs(padded).max(axis=(0, 2))
        gains = np.nan_to_num(np.abs(rates).mean(axis=(0, 2))) * np.ptp(times) / 100
        sizes = np.where(ranges > 1e-12 * peaks, ranges, np.where(peaks > 0, peaks, gains))
        return np.maximum(np.where(sizes > 0, sizes, sizes.max() or 1.0), 1e-4 * peaks)

    def _rounding(self, system: PatchSystem, start: FloatArray, sizes: FloatArray) -> FloatArray:
        """Return what rounding in the lattice's huge, nearly cancelling rates adds in a step."""
        rates = np.abs(system.jacobian(self.times[0], start.ravel(), sizes).diagonal())
        stiffness = rates.reshape(system.fields, -1).mean(axis=1) * np.ptp(self.times)
        rounding = np.finfo(float).eps * largest(start, sizes) * (1 + stiffness / FEWEST_STEPS)
        if (rounding > MOST_ROUNDING * sizes).any():
            raise InputError(
                f"The lattice relaxes {stiffness.max():.1g} times over the span, so rounding would "
                "swamp the coarse field. Use a coarser lattice or a shorter span."
            )
        return rounding

    def _record(self, system: PatchSystem, state: FloatArray, width: FloatArray) -> None:
        self.values.append(system.coarse(state))
        self.widths.append(np.broadcast_to(width, self.values[-1].shape))
        self.micro = system.by_axis(state)

    def summary(self, converged: bool = False) -> PatchSolution:
        shape = self.times.size, *self.values[0].shape
        values, widths = np.full(shape, np.nan), np.full(shape, np.inf)
        values[: len(self.values)], widths[: len(self.values)] = self.values, self.widths
        middles, cls = np.nan_to_num(values), type(self.model)
        parameters = plain_parameters(cast(MicroModel, self.model))
        return PatchSolution(
            times=self.times,
            centres=tuple(axis.centres for axis in self.axes),
            u=Estimate(values, widths / NORMAL_QUANTILE, middles - widths, middles + widths),
            variables=self.variables,
            points=tuple(axis.positions[:, 1:-1] for axis in self.axes),
            micro=self.micro,
            order=self.axes[0].order,
            share=float(np.prod([axis.count * axis.size / axis.cells for axis in self.axes])),
            converged=converged,
            provenance=Provenance(f"{cls.__module__}:{cls.__qualname__}", parameters, entropy=""),
        )
