"""One problem in other units, from another origin, or with its variables in another order."""

import attrs
import numpy as np


@attrs.frozen
class Frame:
    """A natural state x reads ``(x + offset) * unit``, reversed if ``swapped``.

    A natural time t reads ``(t + epoch) * clock``. ``unit`` and ``offset`` repeat along the state.
    The ``natural_`` methods turn an Estimate back, as rows of value, low and high.
    """

    unit: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)
    swapped: bool = False
    clock: float = 1.0
    epoch: float = 0.0

    def time(self, t):
        return (np.asarray(t) + self.epoch) * self.clock

    def state(self, x):
        return self.size(np.add(x, np.resize(self.offset, np.shape(x)[-1])))

    def size(self, x):
        return self._ordered(np.multiply(x, np.resize(self.unit, np.shape(x)[-1])))

    def unframed(self, x):
        return self._unscaled(x) - np.resize(self.offset, np.shape(x)[-1])

    def natural_state(self, estimate):
        return self.unframed(ends(estimate))

    def natural_drift(self, estimate):
        return self._unscaled(ends(estimate)) * self.clock

    def natural_diffusion(self, estimate):
        matrix = ends(estimate) if estimate.shape else ends(estimate)[:, None, None]
        return self._unscaled(self._unscaled(matrix).mT) * self.clock

    def natural_rate(self, estimate):
        return ends(estimate) * self.clock

    def _unscaled(self, x):
        return self._ordered(x) / np.resize(self.unit, np.shape(x)[-1])

    def _ordered(self, x):
        return x[..., ::-1] if self.swapped else x


def ends(estimate):
    return np.array([estimate.value, estimate.low, estimate.high])
