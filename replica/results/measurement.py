"""A mean with its standard error, and the fit that carries several to a limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from replica.runtime.spelling import printable

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Measurement:
    """A mean over `count` independent training sets, and its standard error."""

    mean: float
    error: float
    count: int

    def deviation(self, expected: SupportsFloat) -> float:
        """The mean less `expected`, in standard errors."""
        gap = self.mean - float(expected)
        if abs(gap) <= _ROUNDING * abs(self.mean):
            return 0.0
        return gap / self.error if self.error else math.copysign(math.inf, gap)

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        if self.error <= _ROUNDING * abs(self.mean):
            return printable(f"{self.mean:.9g} ± 0")
        places = max(1 - math.floor(math.log10(self.error)), 0)
        return printable(f"{self.mean:.{places}f} ± {self.error:.{places}f}")


def intercept(
    x: np.ndarray, values: Sequence[Measurement], order: int
) -> tuple[Measurement, float]:
    """The fitted value at x = 0, and the χ² of the fit."""
    means, errors = np.array([(value.mean, value.error) for value in values]).T
    # A mean with no scatter is not infinitely precise: a rare event may just not have been seen.
    scales = np.where(errors > 0, errors, errors.max() or 1.0)
    design = np.vander(x / x.max(), order + 1, increasing=True)
    estimator = np.linalg.pinv(design / scales[:, None]) / scales
    fit = estimator @ (means - means[0])
    misfit = float(np.sum(((design @ fit + means[0] - means) / scales) ** 2))
    error = float(np.linalg.norm(estimator[0] * scales)) if errors.any() else 0.0
    count = sum(value.count for value in values)
    return Measurement(float(fit[0] + means[0]), error, count), misfit
