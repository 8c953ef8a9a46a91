"""The ways in which an integral can fail to have a value, or to give it."""

from replica.errors import NoSolutionError, OutOfReachError, PrecisionError


class DivergentIntegralError(NoSolutionError):
    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "An average diverges, or its tail falls too slowly to be followed: make the loss, "
            "prior or integrand fall faster."
        )

    @classmethod
    def at_pole(cls, place: float | None) -> "DivergentIntegralError":
        where = "" if place is None else f" where its variable is {place:.6g}"
        return cls(
            f"An average diverges, or too nearly so, since the integrand has a pole{where}: keep "
            "its denominator away from zero."
        )


class UnlocatedFeatureError(PrecisionError):
    """An integrand has a feature that no grid can be sure to see."""


class TooMuchWorkError(OutOfReachError):
    def __init__(self) -> None:
        super().__init__(
            "The averages need more nodes than the limit allows",
            "state the problem with fewer nested averages, or with smoother integrands",
        )
