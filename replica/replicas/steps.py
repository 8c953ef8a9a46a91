"""The name under which early pickles hold `Steps`. Nothing else imports this module."""

from replica.theories.replicas.steps import Steps

__all__ = ["Steps"]
