"""The one array layout that the kernels take."""

import numpy as np

from eqfree.core.arrays import FloatArray


def plain(array: FloatArray) -> FloatArray:
    """Give every array one type in numba's eyes, so that a kernel is compiled once."""
    view = np.require(array, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
