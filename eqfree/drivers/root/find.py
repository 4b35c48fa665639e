"""Finding a zero of the coarse drift."""

import functools

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.results.root import Root, Section
from eqfree.core.spectrum import is_stable
from eqfree.core.uncertainty import Uncertain
from eqfree.core.variables import box
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.reporting import Callback, reporting
from eqfree.drivers.root.search import Search
from eqfree.drivers.survey.autonomy import refuse_time_dependence
from eqfree.drivers.survey.campaign import MOST_DIMENSIONS, STOPPING_WIDENING, Campaign, new_survey
from eqfree.drivers.survey.diffusion import diffusion_at
from eqfree.drivers.survey.pilot import scan_time_scales
from eqfree.drivers.survey.rates import blurred_spectrum
from eqfree.drivers.survey.relifting import refuse_slow_hidden
from eqfree.drivers.survey.tuning import Tuner
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

SECTION_POINTS = 41
FEWEST_FOR_DIFFUSION = 1000
# Of the search's cost. The test spends more if it finds a hint.
RELIFTING_SHARE = 0.06


def find_root(
    sampler: Sampler | MicroModel,
    x0: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> Root:
    """Find the zero of the coarse drift nearest to ``x0``, stable or not.

    A trust-region Newton search on a local polynomial, fitted to all bursts near a moving centre.
    Burst length, healing, radius and batch sizes are measured as it goes.

    Parameters
    ----------
    tol
        The wanted half-width of the 95% interval; one number, or one per variable. With None,
        the sampler's budget is spent.
    estimator
        Its drift is the one searched. Its diffusion sets the radius and the batch sizes.
    callback
        Called with the partial Root after each batch. Returning True stops the search, and that
        Root is returned with ``converged=False``.
    burst
        The length of a burst, in place of the automatic choice.

    Raises
    ------
    ConvergenceError, ScaleError, SimulationError, BudgetExceeded
        With the partial Root as ``.result``.
    """
    sampler, start = checked_start(sampler, x0, "x0")
    tolerance = checked_tolerance(sampler, tol, start.size)
    if start.size > MOST_DIMENSIONS:
        from eqfree.drivers.large_systems.root import find_large_root

        return find_large_root(
            sampler, start, tolerance, estimator=estimator, callback=callback, burst=burst
        )
    survey = new_survey(sampler, start, estimator, 0.0, burst)
    floor = np.zeros(start.size) if tolerance is None else tolerance / 10
    search = Search(Campaign(Tuner(survey, floor, fixed=burst is not None), tolerance), start)
    partial = functools.partial(_summary, search, converged=False)
    with reporting(sampler, "find_root", partial):
        scan_time_scales(survey, floor, fixed=burst is not None, cancel=True)
        refuse_time_dependence(survey, "root")
        converged = search.run(callback, partial)
        if converged:
            _check_lift(search)
        try:
            return _summary(search, converged)
        except ScaleError:
            # The root may need too few bursts for its diffusion, so try with more before refusing.
            if tolerance is None:
                raise
        search.campaign.plan(max(3 * survey.count, FEWEST_FOR_DIFFUSION), survey.group_share())
        survey.fine = None
        return _summary(search, search.run(callback, partial))


def _check_lift(search: Search) -> None:
    """Look for a slow hidden variable, where groups part too much for their slope to show one."""
    survey, surface, x = search.campaign.survey, search.surface, search.answer
    if surface and x and survey.by_parting((0, 1)) > 0.5 and not survey.cancelling.method:
        jacobian = surface.slope(x.value)
        refuse_slow_hidden(survey, jacobian, np.abs(jacobian) @ x.half_width, RELIFTING_SHARE)


def _summary(search: Search, converged: bool) -> Root:
    campaign, survey, surface = search.campaign, search.campaign.survey, search.surface
    unknown = Estimate.unknown((survey.dimension,) * 2)
    root = Root(
        x=search.position(),
        jacobian=unknown,
        diffusion=unknown,
        rates=unknown[0],
        frequencies=unknown[0],
        stable=None,
        variables=survey.sampler.variables(survey.dimension),
        converged=converged,
        cost=campaign.cost,
        scales=survey.scales,
        history=tuple(search.history),
        provenance=survey.sampler.provenance,
    )
    if surface is None:
        return root
    if search.answer is None:
        return attrs.evolve(root, section=drift_section(search, surface, surface.basis.centre))
    x = root.x.value
    jacobian = search.jacobian(surface, x, careful=converged or campaign.fits is not None)
    jacobian, rates, frequencies = blurred_spectrum(survey, jacobian, jacobian.all_deviations())
    try:
        diffusion = (
            diffusion_at(survey, surface, x, root.x.stderr) if survey.pool.batches else unknown
        )
    except ScaleError:
        if converged:
            raise
        diffusion = unknown
    return attrs.evolve(
        root,
        jacobian=jacobian.estimate(STOPPING_WIDENING),
        diffusion=diffusion,
        rates=rates,
        frequencies=frequencies,
        stable=is_stable(rates),
        section=drift_section(search, surface, x),
    )


def drift_section(search: Search, surface: Surface, x: FloatArray) -> Section:
    """Evaluate each component of the drift along its own axis through ``x``, across the design."""
    low, high = box(search.campaign.survey.sampler.variables(x.size))
    centre, scale = surface.basis.centre, surface.basis.scale
    grid = np.linspace(
        np.maximum(centre - scale, low), np.minimum(centre + scale, high), SECTION_POINTS
    )
    points = np.where(np.eye(x.size, dtype=bool), grid[:, None, :], x)

    def along_axes(fit: Surface) -> Uncertain:
        terms, fitted = fit.basis(points), fit.coefficients
        deviations = np.einsum("gip,kpi->kgi", terms, fitted.deviations, optimize=True)
        return Uncertain(np.einsum("gip,pi->gi", terms, fitted.values), deviations, fitted.freedom)

    biases = search.campaign.biases(surface, along_axes) if search.campaign.fits else []
    return Section(grid, along_axes(surface).with_bias(*biases).estimate())
