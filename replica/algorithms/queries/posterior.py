"""The names under which stored pickles hold two results. Nothing else imports this module."""

from replica.queries.posterior import Query, Ranking

__all__ = ["Query", "Ranking"]
