"""Keeping a model's reference micro-state near the place where it is lifted."""

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import EqfreeError, InputError, SimulationError
from eqfree.core.seeds import burst_generator, stream_key
from eqfree.sampling.sampler import Sampler


def renews(sampler: Sampler) -> bool:
    """Say whether the model lifts from a reference micro-state that can be renewed."""
    return callable(getattr(sampler.model, "renewed", None))


def renew(sampler: Sampler, x: FloatArray) -> Sampler:
    """Return a sampler whose model lifts from a micro-state near the coarse state ``x``.

    The model's optional ``renewed(x, rng)`` gives that copy of it. Without the method, the sampler
    itself is returned. The noise depends only on the sampler's entropy and its count of streams.
    """
    if not renews(sampler):
        return sampler
    rng = burst_generator(stream_key(sampler.entropy, "renewal"), sampler.fresh_stream().number)
    cls = type(sampler.model)
    try:
        model = sampler.model.renewed(x.copy(), rng)  # type: ignore[attr-defined]
    except EqfreeError:
        raise
    except Exception as error:
        raise SimulationError(
            f"{cls.__name__}.renewed failed at x = {x.tolist()}: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(model, cls):
        raise InputError(
            f"{cls.__name__}.renewed must return a copy of the model, such as "
            f"attrs.evolve(self, reference=...), not {type(model).__name__}."
        )
    return sampler.with_model(model)
