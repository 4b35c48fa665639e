"""The limits that several modules share. ``docs/limits.md`` states them all."""

from eqfree.core.errors import InputError

# In one array, whether given or recorded: 8 GB of float64.
MOST_VALUES = 10**9
# Each burst has a start, a number and a group besides its recorded values.
MOST_BURSTS_A_CALL = 10**8
# Further out, a float no longer tells a time on the grid from one off it.
MOST_STEPS = 10**13
# Ctrl-C cannot break into a compiled burst, and these steps take minutes.
MOST_COMPILED_STEPS = 10**10
MOST_COARSE_VARIABLES = 20_000
MOST_FUNCTIONS = 1_000
MOST_WORKERS = 1_024


def require_size(what: str, amount: float, most: float, advice: str = "") -> None:
    """Refuse an ``amount`` of ``what``, a plural noun, that is over ``most``."""
    if amount > most:
        figures = f"{_figure(amount)}, and the limit is {_figure(most)}"
        raise InputError(f"Too many {what}: {figures}. {advice}".strip())


def require_memory(what: str, size: int, advice: str) -> None:
    """Refuse to read ``size`` bytes that this machine could not hold even with nothing else."""
    import psutil

    memory = psutil.virtual_memory().total
    if size > memory:
        figures = f"{size / 1e9:.3g} GB, and this machine has {memory / 1e9:.3g} GB"
        raise InputError(f"{what} needs {figures}. {advice}")


def _figure(amount: float) -> str:
    return f"{amount:,.0f}" if amount < 1e15 else f"{amount:.3g}"
