"""The choices that turn a record into estimating equations:  Σ ω(Xₜ₋ₗ) φ(Xₜ₋ₗ) [ΔXₜ - Σₖ wₖ f(Xₜ₊ₖ)] = 0."""

from dataclasses import dataclass, field

import numpy as np

from driftfit.core.arrays import Arrays, Matrix, Vector

HIGHEST_ORDER = 8


@dataclass(frozen=True)
class Scheme:
    order: int
    """How many rows the quadrature rule w spans. One is Euler's rule, and two the trapezoid rule."""
    measurement_variance: Vector
    """The variance of each column's measurement noise."""
    lag: int = 0
    """How far back the instrument φ is taken: one row makes it independent of the step's measurement noise."""
    longest: float = np.inf
    """A longer step is a gap, and is not used."""
    noise_shapes: dict[int, Matrix] = field(default_factory=dict)
    """For equations whose noise varies: values of their own state, and the relative σ there. The weight ω is 1/σ²."""
    smooth: bool = False
    """The data are no diffusion, so there is no limit for higher rules to approach, and no truncation error."""
    stiff_drift: Matrix = field(default_factory=lambda: np.zeros((0, 3)))
    """Steps are not used where this drift is too fast for them. Rows of an equation, a term and its coefficient."""
    ends_at_jumps: bool = False
    """A step in which a stepwise input jumps is a gap: no rule can integrate it, and when it jumped is not known."""

    @property
    def check_order(self) -> int:
        """The order of the rule against which this one's truncation error is measured."""
        return self.order + 2 - self.order % 2

    def has_same_sums(self, other: "Scheme") -> bool:
        same_rule = (self.order, self.lag, self.longest) == (other.order, other.lag, other.longest)
        return (
            same_rule
            and np.array_equal(self.measurement_variance, other.measurement_variance)
            and np.array_equal(self.stiff_drift, other.stiff_drift)
        )

    def as_arrays(self) -> Arrays:
        shapes = {f"noise_shape_{state}": shape for state, shape in self.noise_shapes.items()}
        rule = np.array([self.order, self.lag, self.longest, self.ends_at_jumps], float)
        return {
            "rule": rule,
            "measurement_variance": self.measurement_variance,
            "stiff_drift": self.stiff_drift,
            **shapes,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Scheme":
        order, lag, longest, ends_at_jumps = arrays["rule"]
        shapes = {int(key.rpartition("_")[2]): arrays[key] for key in arrays if key.startswith("noise_shape_")}
        return cls(
            int(order),
            arrays["measurement_variance"],
            int(lag),
            float(longest),
            shapes,
            stiff_drift=arrays["stiff_drift"],
            ends_at_jumps=bool(ends_at_jumps),
        )
