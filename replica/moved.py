"""Keeps the modules of earlier releases importable, for programs and for pickles."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# By the old name, the modules that now hold its contents. An old package holds nothing itself.
MOVED = {
    "ingredients": "",
    "ingredients.distribution": "symbolic.distribution",
    "ingredients.problem": "problem.priors problem.channel problem.teachers problem.problem",
    "models.committee": "models.hidden_units.committee",
    "models.high_low": "models.queries.high_low",
    "models.high_low_plans": "algorithms.queries.high_low_plans",
    "models.high_low_posterior": "algorithms.queries.high_low",
    "models.ingredients": "problem.named",
    "models.linear": "models.queries.linear",
    "models.linear_gain": "algorithms.queries.linear_gain",
    "models.linear_posterior": "algorithms.queries.linear",
    "models.majority": "numerics.special.majority numerics.special.tree_entropy",
    "models.mixture": "models.single_layer.mixture",
    "models.perceptron": "models.single_layer.perceptron",
    "models.query_by_committee": "models.queries.query_by_committee",
    "models.stochastic": "models.smooth.stochastic",
    "models.storage": "models.single_layer.storage",
    "models.tree_committee": "models.hidden_units.tree",
    "queries.spectrum": "algorithms.queries.spectrum",
    "replicas": "",
    "replicas.ansatz": "theories.replicas.ansatz",
    "replicas.single_layer": "theories.replicas.single_layer",
    "replicas.steps": "theories.replicas.steps",
    "results.files": "storage",
    "results.simulations": "results.simulation",
    "smooth": "",
    "smooth.derivatives": "algorithms.fits.derivatives",
    "smooth.examples": "problem.examples",
    "smooth.optimum": "theories.smooth.optimum",
}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "replica" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])

    def exec_module(self, module: ModuleType) -> None:
        for home in MOVED[module.__name__.partition(".")[2]].split():
            names = vars(import_module(f"replica.{home}")).items()
            vars(module).update((n, value) for n, value in names if not n.startswith("__"))


def forward_old_imports() -> None:
    sys.meta_path.append(_Forwarder())
