"""What an experiment consists of, as plain data, by which a checkpoint knows it again.

How an object prints is no guide: a long array prints only its ends, and a change of wording would
orphan saved work. So an object is taken apart down to its numbers and names. A field that has its
default is left out, so that a class can gain one and still find its earlier sets.
"""

from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from hashlib import sha256

import numpy as np
import sympy as sp

from replica.problem.structure import Structure


def content(thing: object) -> object:
    """Nested lists of text and numbers that are equal where two objects mean the same."""
    kind = type(thing).__name__
    if isinstance(thing, sp.Basic):
        parts = list(map(content, thing.args))
        # SymPy's order of terms may change with its version.
        ordered = sorted(parts, key=repr) if thing.is_Add or thing.is_Mul else parts
        return [kind, *ordered] if parts else str(thing)
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        return [str(thing.dtype), thing.shape, sha256(thing.tobytes()).hexdigest()]
    if isinstance(thing, np.ndarray | np.generic):
        return content(thing.tolist())
    if isinstance(thing, Structure):
        return [kind, content(thing._key)]
    if is_dataclass(thing):
        values = ((f, content(getattr(thing, f.name))) for f in fields(thing) if f.compare)
        return [kind, *sorted([f.name, v] for f, v in values if v != content(f.default))]
    if isinstance(thing, Mapping):
        return sorted(map(content, thing.items()), key=repr)
    if isinstance(thing, Set):
        return sorted(map(content, thing), key=repr)
    if isinstance(thing, list | tuple):
        return list(map(content, thing))
    if hasattr(thing, "__dict__") and not (callable(thing) or isinstance(thing, Enum)):
        return [kind, content(vars(thing))]
    return repr(thing)
