"""The name under which early pickles hold a `Plan`. Nothing else imports this module."""

from replica.algorithms.queries.high_low_plans import Plan

__all__ = ["Plan"]
