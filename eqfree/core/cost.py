"""What simulation has cost."""

import attrs


@attrs.frozen
class Cost:
    """What has been simulated.

    Attributes
    ----------
    bursts, reused
        The bursts that were asked for, and how many of them came from a store.
    micro_time
        Their summed length, in the model's unit of time.
    seconds
        The wall-clock time spent simulating, which includes compiling a model on its first use.
    """

    bursts: int = 0
    reused: int = 0
    micro_time: float = 0.0
    seconds: float = attrs.field(default=0.0, eq=False)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            *(a + b for a, b in zip(attrs.astuple(self), attrs.astuple(other), strict=True))
        )

    def __sub__(self, other: "Cost") -> "Cost":
        return self + Cost(*(-value for value in attrs.astuple(other)))

    def __str__(self) -> str:
        reused = f" ({self.reused:,} reused)" if self.reused else ""
        return (
            f"{self.bursts:,} bursts{reused}, micro time {self.micro_time:.4g}, "
            f"{self.seconds:.2g} s simulating"
        )
