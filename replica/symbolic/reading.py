"""Checks what a user states as a theory, and makes it exact."""

from collections.abc import Iterable, Mapping

import sympy as sp

from replica.errors import InputError, unknown_name
from replica.inputs import exact
from replica.symbolic.statement import Domain, Statement

Domains = Mapping[sp.Symbol, tuple[object, object]] | Iterable[sp.Symbol]

MAX_PARAMETERS = 12


class Reader:
    """Makes a user's formulas exact, and insists that each symbol in them was declared."""

    def __init__(self, statement: Statement | None = None) -> None:
        symbols = [*statement.controls, *statement.domains] if statement else []
        self.symbols: dict[str, sp.Symbol] = {symbol.name: symbol for symbol in symbols}
        self.names = {"free_entropy", "energy"}

    def domains(self, given: Domains, role: str) -> dict[sp.Symbol, Domain]:
        if isinstance(given, sp.Symbol):
            given = [given]
        pairs = (
            given.items() if isinstance(given, Mapping) else ((s, (-sp.oo, sp.oo)) for s in given)
        )
        domains = {}
        for symbol, ends in pairs:
            if not isinstance(symbol, sp.Symbol):
                raise InputError(f"Each {role} must be a SymPy symbol, not {symbol!r}.")
            if symbol.name in self.symbols:
                raise InputError(f"{symbol} is declared twice: give each symbol one role.")
            if not isinstance(ends, tuple | list | sp.Tuple) or len(ends) != 2:
                raise InputError(f"The domain of {symbol} must be a pair, such as (0, 1).")
            lower, upper = (self.formula(end, f"the domain of {symbol}") for end in ends)
            if role == "control" and (lower.free_symbols or upper.free_symbols):
                raise InputError(f"The domain of the control {symbol} must have numbers for ends.")
            if lower == upper or (lower.is_number and upper.is_number and lower > upper):
                raise InputError(f"The domain of {symbol} is empty: its lower end comes first.")
            self.symbols[symbol.name], domains[symbol] = symbol, (lower, upper)
        return domains

    def formula(self, given: object, name: str) -> sp.Expr:
        expr = exact(given, name)
        for symbol in sorted(expr.free_symbols, key=str):
            if symbol.name not in self.symbols:
                raise InputError(
                    f"{symbol} appears in {name} but is not declared: "
                    "list it in order_parameters or in controls."
                )
            if symbol != self.symbols[symbol.name]:
                raise InputError(f"Two different symbols are called {symbol}: create it once.")
        return expr

    def equation(self, given: sp.Expr | sp.Eq) -> sp.Expr:
        return self.formula(
            given.lhs - given.rhs if isinstance(given, sp.Eq) else given, "equations"
        )

    def formulas(self, given: Mapping[str, sp.Expr] | None) -> dict[str, sp.Expr]:
        if given is not None and not isinstance(given, Mapping):
            raise InputError('Give formulas by name, as in {"eps_g": acos(q)/pi}.')
        formulas = {
            str(name): self.formula(expr, str(name)) for name, expr in (given or {}).items()
        }
        for name, expr in formulas.items():
            if name in self.names or self.symbols.get(name, expr) != expr:
                raise InputError(f"The name {name} is already taken: choose another.")
        return formulas

    def assignment(
        self, given: Mapping[sp.Symbol | str, object], name: str
    ) -> dict[sp.Symbol | str, sp.Expr]:
        return {self.symbols.get(str(k), k): self.formula(v, name) for k, v in given.items()}


def read_extremum(
    given: Mapping[sp.Symbol, str] | None, parameters: Mapping[sp.Symbol, Domain]
) -> dict[sp.Symbol, str]:
    by_name = {parameter.name: parameter for parameter in parameters}
    for key, kind in (given or {}).items():
        if str(key) not in by_name:
            raise unknown_name("order parameter", str(key), by_name)
        if kind not in ("min", "max"):
            raise InputError(f'The extremum of {key} must be "min" or "max", not {kind!r}.')
    if given and len(given) < len(parameters):
        raise InputError('extremum must say "min" or "max" for every order parameter.')
    return {by_name[str(key)]: kind for key, kind in (given or {}).items()}


def read_kinds(given: Mapping[str, str] | None, conditions: Iterable[str]) -> dict[str, str]:
    if not isinstance(given := given or {}, Mapping):
        raise InputError('kinds must map conditions to names, as in {"gap": "recovery"}.')
    names = list(map(str, conditions))
    for condition, kind in given.items():
        if str(condition) not in names:
            raise unknown_name("condition", str(condition), names)
        if not (isinstance(kind, str) and kind.strip()):
            raise InputError(f"The kind of {condition} must be a name, not {kind!r}.")
    return {str(condition): kind for condition, kind in given.items()}


def check_determined(statement: Statement) -> None:
    count, potential = len(statement.domains), statement.potential
    if count > MAX_PARAMETERS:
        raise InputError(f"A theory has at most {MAX_PARAMETERS} order parameters, not {count}.")
    if statement.free_entropy is not None and statement.energy is not None:
        raise InputError("Give a free entropy or an energy, not both.")
    if not statement.outputs:
        raise InputError("A theory needs a free entropy, equations or observables.")
    if (statement.given_equations or potential is None) and len(statement.given_equations) != count:
        raise InputError(
            f"Give a free entropy, or one equation for each of {count} order parameters."
        )
    if statement.extremum and (potential is None or statement.given_equations):
        raise InputError("extremum describes a free entropy, not equations: leave one out.")
    sources = statement.given_equations or [potential]
    for symbol in statement.domains:
        if not any(source is not None and symbol in source.free_symbols for source in sources):
            raise InputError(
                f"Nothing determines {symbol}: it is not in the free entropy or equations."
            )
