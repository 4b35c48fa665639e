"""The live simulator object that a process builds once, and never copies or pickles."""

import threading
from typing import Any

from eqfree.core.arrays import FloatArray
from eqfree.micro.identity import Identity, identified
from eqfree.micro.request import Request, Runner

# Enough for a driver that goes back and forth between three values of a parameter.
MOST_ENGINES = 4

# Bursts on engines take turns within a process. Engines often share hidden state: on OpenMM's
# Reference platform, all contexts draw from one generator.
_TURN = threading.RLock()
_ENGINES: dict[str, tuple[Identity, Any]] = {}
_RUNNING: dict[int, Identity] = {}


def engine_of(model: Any) -> Any:
    """Return the engine of this model, or of an equal one, building it if need be."""
    with _TURN:
        if id(model) in _RUNNING:
            return _engine(model, _RUNNING[id(model)])
        with identified(model) as identity:
            return _engine(model, identity)


def run_on_engine(model: Any, runner: Runner, request: Request) -> FloatArray:
    """Run a request with the process's engines to itself."""
    with _TURN, identified(model) as identity:
        _RUNNING[id(model)] = identity
        try:
            return runner(request)
        except BaseException:
            # A failure may leave the engine in any state.
            _ENGINES.pop(identity.key, None)
            raise
        finally:
            _RUNNING.pop(id(model), None)


def _engine(model: Any, identity: Identity) -> Any:
    built = _ENGINES.pop(identity.key, None)
    if built is None or not identity.has_inputs(built[0].files):
        built = identity, model.build_engine()
    _ENGINES[identity.key] = built
    if len(_ENGINES) > MOST_ENGINES:
        del _ENGINES[next(iter(_ENGINES))]
    return built[1]
