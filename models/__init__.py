"""Ready-made learning problems."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replica.models.committee import CommitteeMachine
    from replica.models.high_low import HighLow
    from replica.models.linear import LinearPerceptron
    from replica.models.mixture import GaussianMixture
    from replica.models.perceptron import Perceptron
    from replica.models.query_by_committee import QueryByCommittee
    from replica.models.smooth import SmoothNetwork
    from replica.models.stochastic import StochasticMachine
    from replica.models.storage import Storage
    from replica.models.tree_committee import TreeCommittee

__all__ = [
    "CommitteeMachine",
    "GaussianMixture",
    "HighLow",
    "LinearPerceptron",
    "Perceptron",
    "QueryByCommittee",
    "SmoothNetwork",
    "StochasticMachine",
    "Storage",
    "TreeCommittee",
]

# Each is loaded on first use, so that one model does not wait for the imports of all.
_MODULES = {
    "Perceptron": "perceptron",
    "Storage": "storage",
    "GaussianMixture": "mixture",
    "CommitteeMachine": "committee",
    "TreeCommittee": "tree_committee",
    "LinearPerceptron": "linear",
    "HighLow": "high_low",
    "QueryByCommittee": "query_by_committee",
    "SmoothNetwork": "smooth",
    "StochasticMachine": "stochastic",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'replica.models' has no attribute {name!r}")
    return getattr(import_module(f"replica.models.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
