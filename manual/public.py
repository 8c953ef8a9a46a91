"""What the reference lists: the exported names, the results that they return, and their members."""

import inspect
from collections.abc import Iterator
from functools import cached_property

import replica
from replica import derivations, models, queries
from replica.model import Model
from replica.models.architecture import Architectures
from replica.results.collections import Solutions
from replica.results.curve import Curve
from replica.results.diagram import PhaseDiagram
from replica.results.parisi import Parisi
from replica.results.point import Point
from replica.results.simulation import Simulation, Simulations
from replica.results.transition import Transition, Transitions
from replica.results.value import Value
from replica.series.expansion import Expansion
from replica.symbolic.equations import Equations

# The engine calls these on the same objects.
_HOOKS = {"document", "from_document", "table", "columns", "row", "remarks", "background", "of"}
_HOOKS |= {"over_modes", "teacher_norm", "design", "xreplace", "of_steps", "warnings", "title"}
_HOOKS |= {"eval", "fdiff", "density", "rate", "with_body", "renamed", "replaced"}
_HOOKS |= {"body", "variable", "bound_symbols", "free_symbols", "is_rounded", "digest", "least"}
_HOOKS |= {"has_zeros", "to_order", "least_overlap", "is_majority", "is_boolean"}


def _exported(module: object) -> list[object]:
    return [getattr(module, name) for name in vars(module)["__all__"] if name != "__version__"]


SECTIONS: dict[str, list[object]] = {
    "Every model": [Model],
    "Models": [*(m for m in _exported(models) if m not in _exported(replica)), Architectures],
    "Theories, inputs and errors": _exported(replica),
    "Results": [
        *(Point, Value, Solutions, Curve, Transition, Transitions, PhaseDiagram),
        *(Equations, Expansion, Parisi, Simulation, Simulations),
    ],
    "Queries": _exported(queries),
    "Derivations": _exported(derivations),
}


def members(owner: object) -> Iterator[tuple[str, object]]:
    """The methods and properties of a class, but for those that another entry has."""
    if not inspect.isclass(owner):
        return
    others = [o for o in (Model, queries.Posterior) if o is not owner and issubclass(owner, o)]
    seen = {name for other in others for name in dir(other)} | _HOOKS
    bases = [base for base in owner.__mro__ if base.__module__.startswith("replica.")]
    for base in reversed(bases) if owner is Model else bases:
        for name, member in vars(base).items():
            member = getattr(member, "__func__", member)
            is_entry = inspect.isfunction(member) or isinstance(member, property | cached_property)
            if is_entry and name[0] != "_" and name not in seen:
                seen.add(name)
                yield name, member
