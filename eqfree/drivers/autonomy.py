"""Refusing a model that depends on time, where the question needs one that does not."""

from eqfree.core.errors import InputError
from eqfree.drivers.pilot import depends_on_time
from eqfree.drivers.survey import Survey


def refuse_time_dependence(survey: Survey, sought: str) -> None:
    """Raise InputError for a forced model, which has no ``sought``, such as "root"."""
    if depends_on_time(survey):
        raise InputError(
            f"{type(survey.sampler.model).__name__} depends on time: the same noise gives a new "
            f"path from a later start, so it has no {sought}. For periodic forcing, use "
            "eq.find_orbit."
        )
