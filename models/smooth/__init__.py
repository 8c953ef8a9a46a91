"""Networks whose error is smooth in their weights."""

from replica.models.smooth.network import SmoothNetwork

__all__ = ["SmoothNetwork"]
