"""The scales on which bursts were run."""

import attrs

from eqfree.core.arrays import FloatArray


@attrs.frozen(eq=False)
class Scales:
    """What a user of other tools would have tuned by hand.

    Attributes
    ----------
    burst
        The length of a burst, healing included.
    healing
        The time after a lift that is left out of the fit.
    radius : (d,) array
        How far the starts reach from their centre.
    """

    burst: float
    healing: float
    radius: FloatArray

    def __str__(self) -> str:
        radius = ", ".join(f"{value:.3g}" for value in self.radius)
        if self.radius.size > 4:
            radius = f"{self.radius.min():.3g} to {self.radius.max():.3g}"
        return f"burst {self.burst:.3g}, healing {self.healing:.3g}, radius {radius}"
