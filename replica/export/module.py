"""Writes the module: the formulas, a few solutions to start from, and copies of the helpers."""

import ast
import builtins
import inspect
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import ModuleType

import sympy as sp
from sympy.printing.codeprinter import PrintMethodNotImplementedError
from sympy.printing.numpy import SciPyPrinter
from sympy.printing.pycode import MpmathPrinter

from replica.controls import Given
from replica.errors import NoSolutionError, ReplicaError, UnsupportedError, unknown_name
from replica.export import solving
from replica.phases.search.record import Search
from replica.phases.solutions import statement_in_force, states
from replica.phases.states import best, direction
from replica.results.output.writing import FilePath, write_text
from replica.series.algebra.setting import typical
from replica.series.calls import Expandable
from replica.symbolic.average import in_primitives
from replica.symbolic.code import on_mpmath, on_numpy
from replica.symbolic.complements import with_complements
from replica.symbolic.functions import Special
from replica.symbolic.statement import Statement
from replica.version import __version__

_FACTORS = (1, 3, sp.Rational(1, 3), 9)

_HEADER = '''"""Saddle-point equations, exported by replica {version}.

Each average is refined until it converges, or raises RuntimeError. The digits of a solution are
NOT CHECKED beyond that: near a transition, fewer are right.
`solve` follows branches from SOLUTIONS: it does not look for other phases, or test stability.

    solve(**controls)                  every value, by name; start={{...}} sets out from elsewhere
    residuals(**controls, **unknowns)  left side minus right side of each equation

{precision}
"""
'''

_FOOTER = '''
LIBRARY = Library({number}, {library}.exp, root)
PROBLEM = Problem(
    CONTROLS, UNKNOWNS, DEFAULTS, DOMAINS, sides, observables, SOLUTIONS, LIBRARY, MERIT
)


def residuals(unknowns=(), /, **values):
    """The unknowns come by name, or as a mapping, or as a sequence in the order of UNKNOWNS."""
    named = unknowns if isinstance(unknowns, Mapping) else dict(zip(UNKNOWNS, unknowns))
    return PROBLEM.residuals({{**named, **values}})


def solve(start=None, /, **controls):
    if "start" not in CONTROLS:
        start = controls.pop("start", start)
    return PROBLEM.solve(controls, start)
'''

_ON_NUMPY = """
def root(equations, start, last):
    with numpy.errstate(all="ignore"):
        # Each equation is weighed by its slopes at the start. Its terms may cancel, or decay
        # towards an edge, so that their own size tells nothing.
        here, nudges = numpy.array(equations(start)), 1e-4 * numpy.eye(len(start))
        sizes = abs(here) + sum(abs(equations(start + d) - here) for d in nudges) / 1e-4
        sizes[sizes == 0] = 1
        # Relative steps would stall at a coordinate of zero.
        found = scipy.optimize.root(
            lambda x: equations(x - 10) / sizes, numpy.add(start, 10), tol=1e-13 if last else 1e-7
        )
    return list(found.x - 10) if abs(found.fun).max() < (1e-9 if last else 1e-5) else None
"""

_ON_MPMATH = '''
def root(equations, start, last):
    """Newton's method with one Jacobian for several steps, since each is a sum of quadratures."""
    with mpmath.workdps(mpmath.mp.dps + 3 if last else 10):
        x, inverse, before = mpmath.matrix(start), None, mpmath.inf
        for _ in range(mpmath.mp.dps + 10):
            misses = mpmath.matrix(equations(list(x)))
            if inverse is None:
                small, columns = mpmath.sqrt(mpmath.eps), mpmath.eye(len(x))
                moved = (equations(list(x + small * columns[:, k])) for k in range(len(x)))
                slopes = mpmath.matrix([list((mpmath.matrix(m) - misses) / small) for m in moved])
                if not mpmath.det(slopes):
                    return None
                inverse = slopes.T**-1
            size = mpmath.norm(step := inverse * misses)
            if size > 3 or (size > before and size > 1e-4) or any(map(mpmath.im, step)):
                return None
            x, inverse, before = x - step, inverse if size < before / 8 else None, size
            if size < (1e4 * mpmath.eps if last else 1e-4):
                return list(x)
    return None
'''

_LIBRARIES = {
    "numpy": (
        SciPyPrinter,
        on_numpy,
        "import scipy.optimize\nimport scipy.special\nimport scipy.constants",
        _ON_NUMPY,
        "numpy.float64",
        "It needs NumPy and SciPy.",
    ),
    "mpmath": (
        MpmathPrinter,
        on_mpmath,
        "",
        _ON_MPMATH,
        "lambda value: mpmath.mpmathify(str(value) if isinstance(value, float) else value)",
        "It works at mpmath's precision: set mpmath.mp.dps for more digits.",
    ),
}


def exported(model: Expandable, library: str, given: Given, path: FilePath | None) -> str:
    """The theory in force at these controls. Those that it has keep their values as defaults."""
    if not isinstance(library, str) or library.lower() not in _LIBRARIES:
        raise unknown_name("library", library, _LIBRARIES)
    values = model._request(given, {}).unswept("export")
    numbers = {name: value for name, value in values.items() if value.is_number}
    statement = statement_in_force(model._statements(values), values)
    tied = {n: v for n, v in values.items() if v.free_symbols and (not v.is_Symbol or v.name != n)}
    ends = {c.name for c, domain in statement.controls.items() if values[c.name] in domain}
    statement = statement.at({**tied, **{name: values[name] for name in ends}})
    if undecided := [s for premise in statement.premises for s in premise.subject.free_symbols]:
        symbol = undecided[0]
        raise UnsupportedError(
            f"Whether this theory holds depends on {symbol}, which exported code cannot test: "
            f"give {symbol} a value."
        )
    source = _source(statement, library.lower(), numbers, repr(model))
    if path is not None:
        write_text(path, source)
    return source


def _source(statement: Statement, library: str, numbers: Mapping[str, sp.Expr], title: str) -> str:
    kind, helpers, imports, root, number, precision = _LIBRARIES[library]
    stated = statement.stated
    if stated.has(Special) or stated.free_symbols - {*statement.controls, *statement.domains}:
        raise UnsupportedError(
            "This theory has functions or symbols that only replica can evaluate: export the "
            "numbers instead, as with curve(…).to_csv."
        )
    copies = [_copied(module) for module in (helpers, solving)]
    taken = set(
        re.findall(r"^(?:def |class |)(\w+)", "\n".join(b for _, b in copies), re.MULTILINE)
    )
    symbols = [*statement.controls, *statement.domains]
    names = dict(zip(symbols, map(sp.Symbol, _identifiers(symbols, taken)), strict=True))
    printer = kind({"user_functions": {"H": "H", "phi": "phi"}, "strict": True})

    def code(expr: sp.Expr) -> str:
        try:
            text = str(printer.doprint(with_complements(in_primitives(expr).xreplace(names))))
        except PrintMethodNotImplementedError as error:
            missing = str(error).partition("\n")[0].rpartition(" ")[2]
            raise UnsupportedError(f"{library} lacks {missing}: try the other library.") from None
        return text.replace(f"{helpers.__name__}.", "")

    def arguments(count: int) -> str:
        return ", ".join(map(str, list(names.values())[:count]))

    domains = enumerate(statement.domains.values(), len(statement.controls))
    defaults = {c.name: numbers[c.name] for c in statement.controls if c.name in numbers}
    lines = [
        f"# {' '.join(title.split())}",
        f"CONTROLS = {[c.name for c in statement.controls]!r}",
        f"UNKNOWNS = {[p.name for p in statement.domains]!r}",
        f"DEFAULTS = { ({name: _literal(value, library) for name, value in defaults.items()})!r}",
        f"MERIT = {_merit(statement)}",
        "DOMAINS = [",
        *(f"    lambda {arguments(k)}: ({code(a)}, {code(b)})," for k, (a, b) in domains),
        "]\nSOLUTIONS = [",
        *(f"    {solution!r}," for solution in _solutions(statement, defaults)),
        f"]\n\n\ndef sides({arguments(len(names))}):\n    return [",
        *(
            f"        (\n{' ' * 12}{code(e.lhs)},\n{' ' * 12}{code(e.rhs)},\n        ),"
            for e in statement.equations
        ),
        f"    ]\n\n\ndef observables({arguments(len(names))}):\n    return {{",
        *(f"        {name!r}: {code(expr)}," for name, expr in statement.outputs.items()),
        "    }",
    ]
    used = sorted({f"import {m}" for m in printer.module_imports if not m.startswith("replica")})
    needed = dict.fromkeys([*used, *imports.splitlines(), *(i for own, _ in copies for i in own)])
    return "\n".join(
        [
            _HEADER.format(version=__version__, precision=precision),
            *sorted(needed, key=lambda line: (line.startswith("from"), line)),
            "",
            *lines,
            "\n\n# What follows is the same in every exported module.\n",
            *(body for _, body in copies),
            root,
            _FOOTER.format(number=number, library=library),
        ]
    )


def _merit(statement: Statement) -> str:
    """Only where every parameter is a maximum, or every one a minimum, is the best one stable."""
    is_plain = len(set(statement.extremum.values())) == 1 and not statement.conjugates
    if not is_plain or statement.unique or statement.potential is None:
        return "None"
    name, sign = ("free_entropy", 1) if statement.energy is None else ("energy", -1)
    return f"lambda values: {sign * direction(statement)} * values[{name!r}]"


def _literal(value: sp.Expr, library: str) -> float | str:
    if library == "numpy":
        return float(value)
    return str(value if value.is_Rational else value.evalf(100))


def _copied(module: ModuleType) -> tuple[list[str], str]:
    """The imports of a module, and all that follows them."""
    source = inspect.getsource(module)
    imports = [s for s in ast.parse(source).body if isinstance(s, ast.Import | ast.ImportFrom)]
    rest = source.splitlines()[imports[-1].end_lineno :]
    single = (type(s)(**{**vars(s), "names": [name]}) for s in imports for name in s.names)
    return list(map(ast.unparse, single)), "\n".join(rest).strip() + "\n\n"


def _identifiers(symbols: Sequence[sp.Symbol], taken: set[str]) -> Iterator[str]:
    """A user's name is code only if it is plainly a variable."""
    taken = {*taken, *keyword.kwlist, *dir(builtins), "numpy", "scipy", "mpmath", "functools"}
    for symbol in symbols:
        name = symbol.name if re.fullmatch(r"[A-Za-z]\w*", symbol.name, re.ASCII) else "x"
        while name in taken:
            name += "_"
        taken.add(name)
        yield name


def _solutions(statement: Statement, defaults: Mapping[str, sp.Expr]) -> list[dict[str, float]]:
    """The dominant state at typical controls, and with each or all made larger and smaller."""
    ranges = {control.name: ends for control, ends in statement.controls.items()}
    usual = {name: defaults.get(name, typical(ends, 2)) for name, ends in ranges.items()}
    free = [name for name in ranges if name not in defaults]

    def scaled(names: Sequence[str], factor: sp.Expr) -> dict[str, sp.Expr]:
        moved = {name: usual[name] * factor for name in names}
        return usual | {n: v for n, v in moved.items() if ranges[n][0] < v < ranges[n][1]}

    groups = [*([name] for name in free), free]
    every = [usual, *(scaled(group, factor) for factor in _FACTORS[1:] for group in groups)]
    trials = list({tuple(trial.items()): trial for trial in every}.values())
    found = []
    for values in trials:
        with suppress(ReplicaError):
            inside = [
                s for s in states(statement, values, Search()) if s.phase.statement is statement
            ]
            for state in best(inside)[:1]:
                estimates = state.certify(values, 9)
                place = {p.name: estimates[p.name].value for p in statement.domains}
                numbers = {name: float(value) for name, value in (values | place).items()}
                if _is_inside(statement, numbers):
                    found.append({name: float(f"{value:.12g}") for name, value in numbers.items()})
    if not found:
        raise NoSolutionError(
            "No solution was found for the module to start from: give `export` the values of the "
            "controls at which there is one."
        )
    return found


def _is_inside(statement: Statement, numbers: Mapping[str, float]) -> bool:
    rule = {s: sp.Float(numbers[s.name]) for s in (*statement.controls, *statement.domains)}
    gaps = (end.xreplace(rule) - rule[p] for p, ends in statement.domains.items() for end in ends)
    return all(abs(gap.evalf()) > 1e-7 for gap in gaps)
