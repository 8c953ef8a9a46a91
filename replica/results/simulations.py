"""The name under which early pickles hold `Simulations`. Nothing else imports this module."""

from replica.results.simulation import Simulations

__all__ = ["Simulations"]
