"""Testing what the drivers assume of a model, before much is spent on it."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from eqfree.core.arrays import RngLike
from eqfree.core.errors import InputError, SimulationError, shown
from eqfree.core.inputs import as_floats, as_point
from eqfree.core.results.report import Finding, Report
from eqfree.drivers.check import contract, laws, long_run, scales
from eqfree.drivers.check.bench import Bench, Verdict
from eqfree.drivers.common.reporting import reporting
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

# In the order of running: scale separation finds the burst length that the later ones use.
CHECKS: dict[str, Callable[[Bench], Verdict]] = {
    "shapes": contract.shapes,
    "lift": contract.lift,
    "scale separation": scales.separation,
    "healing": scales.healing,
    "same seed": contract.same_seed,
    "different seeds": contract.different_seeds,
    "output grid": laws.output_grid,
    "time step": laws.time_step,
    "slower scale": long_run.slower_scale,
    "cost": contract.cost,
}
# Once one of these has failed, later checks would only mislead.
ESSENTIAL = "shapes", "different seeds"


def check_model(
    model: MicroModel | Sampler, x: ArrayLike, *, t: float = 0.0, rng: RngLike = None
) -> Report:
    """Run a model near ``x`` from time ``t``, and report what would make a driver's answer wrong.

    Give a Sampler in place of the model to use workers, a store or a budget. Otherwise ``rng``
    seeds the bursts.
    """
    if isinstance(model, Sampler) and rng is not None:
        raise InputError("Give rng to the Sampler, not to check_model as well.")
    sampler = model if isinstance(model, Sampler) else Sampler(model, rng=rng)
    point = as_point(x, "x")
    if not sampler.can_lift(point[None])[0]:
        raise InputError(f"x = {shown(point)} lies outside the model's domain.")
    bench, before = Bench(sampler, point, as_floats(t, "t").item()), sampler.cost
    findings: list[Finding] = []

    def summary() -> Report:
        return Report(
            ok=len(findings) == len(CHECKS) and all(item.ok is not False for item in findings),
            findings=tuple(findings),
            variables=sampler.variables(point.size),
            cost=sampler.cost - before,
            provenance=sampler.provenance,
        )

    with reporting(sampler, "check_model", summary):
        for name, check in CHECKS.items():
            runs = all(item.ok for item in findings if item.name in ESSENTIAL)
            verdict = _attempt(check, bench) if runs else (None, "Mend the failure above first.")
            findings.append(Finding(name, *verdict))
    return summary()


def _attempt(check: Callable[[Bench], Verdict], bench: Bench) -> Verdict:
    try:
        return check(bench)
    except (SimulationError, InputError) as error:
        return False, str(error)
