"""A model's derivation as a LaTeX document, with the expansions and figures that are asked for."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import sympy as sp

from replica.controls import Given, Values
from replica.errors import InputError, UnsupportedError
from replica.results.output.style import save_figure
from replica.results.output.writing import FilePath, write_text
from replica.series.calls import Expandable
from replica.series.expansion import Expansion
from replica.symbolic.abbreviation import Abbreviation
from replica.symbolic.binding import Binding
from replica.symbolic.display.columns import BEFORE_DEFINITIONS, in_a_column
from replica.symbolic.display.printers import latex
from replica.symbolic.display.prose import prose
from replica.symbolic.equations import Equations
from replica.symbolic.statement import Domain, Statement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawing = Callable[["Axes"], object]

# The text is 45 font sizes wide. The rest allows for the error of the estimated widths.
_LINE = 38.0
_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath,amssymb,graphicx}
\usepackage[textwidth=450pt,vmargin=3cm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\allowdisplaybreaks
\raggedright
\begin{document}"""
_NOTATION = {
    r"\int\! D": r"$\int\! Dt$ is the mean over a standard Gaussian $t$.",
    r"\phi": r"$\phi$ is the standard Gaussian density.",
    r"H{\left(": r"$H(x)$ is the probability that a standard Gaussian exceeds $x$.",
    r"\Theta\left(": r"$\Theta$ is the unit step.",
    r"\begin{cases}": "Of several cases, the first that holds counts.",
    r"\operatorname{fp}": r"$\operatorname{fp}$ is Hadamard's finite part of an integral.",
}


class Steps(Protocol):
    """What a report needs of the stages of a replica calculation."""

    inverse_temperature: sp.Symbol | None

    def __contains__(self, stage: object) -> bool: ...

    def values(self) -> Iterable[sp.Expr]: ...

    def latex(self, column: float) -> str: ...


class Reportable(Expandable, Protocol):
    """What a report needs of a model. Some have `replicas` too."""

    def _reported(self, values: Values) -> tuple[Statement, Equations | None]: ...

    def expand(self, observable: str | sp.Symbol, controls: Given | None, /) -> Expansion: ...


def report(
    model: Reportable,
    path: FilePath | None,
    given: Given,
    expansions: object,
    figures: object,
    title: str | None,
) -> str:
    """The source of the document. With a `path` it is written there, and its figures beside it."""
    drawings = _drawings(figures)
    if drawings and path is None:
        raise InputError("Figures are files beside the report: give it a path.")
    files = figure_files(path, len(drawings)) if path is not None else []
    values = model._request(given, {}).unswept("report")
    series = [_expansion(model, entry, given) for entry in _listed(expansions)]
    statement, flow = model._reported(values)
    steps = _steps(model, given)
    sections = {
        **_theory(model, statement, flow, steps, values),
        "Expansions": [part for found in series for part in _series(found)],
        "Figures": [_figure(f, caption) for f, (caption, _) in zip(files, drawings, strict=True)],
    }
    body = [
        part
        for heading, parts in sections.items()
        if parts
        for part in (rf"\section{{{heading}}}", *parts)
    ]
    notation = [words for sign, words in _NOTATION.items() if any(sign in part for part in body)]
    shown = [*statement.outputs.values(), *statement.conditions.values(), *statement.equations]
    shown += [
        *(flow or ()),
        *(steps.values() if steps else ()),
        *(c for s in series for c in s.terms.values()),
    ]
    notation += _legends(shown)
    heading = rf"\section*{{{_breakable(str(title or type(model).__name__))}}}"
    source = "\n\n".join([_PREAMBLE, heading, " ".join(notation), *body, "\\end{document}\n"])
    # The figures come first, so that no document refers to a file that could not be made.
    for file, (_, draw) in zip(files, drawings, strict=True):
        save_figure(draw, file)
    if path is not None:
        write_text(path, source)
    return source


def figure_files(path: FilePath, count: int) -> list[Path]:
    """Where the figures of a report go: beside it, under names that are safe in LaTeX."""
    stem = re.sub(r"[^A-Za-z0-9_-]", "-", Path(path).stem)
    return [Path(path).parent / f"{stem}-figure-{k + 1}.pdf" for k in range(count)]


def _legends(formulas: Iterable[sp.Basic]) -> list[str]:
    """The definitions of the functions that are not standard. Each class supplies its `legend`."""
    parts = sp.Tuple(*formulas).atoms(sp.Function, Binding)
    hidden = [part.written_out for part in parts if isinstance(part, Abbreviation)]
    found = {getattr(part, "legend", "") for part in parts}.union(
        _legends(hidden) if hidden else ()
    )
    return sorted(found - {""})


def _theory(
    model: Reportable,
    statement: Statement,
    flow: Equations | None,
    steps: Steps | None,
    values: Values,
) -> dict[str, list[str]]:
    """The paragraphs of each section that comes from the model itself."""
    calculation = _calculation(steps) if steps else []
    potentials = {n: e for n, e in statement.outputs.items() if n in ("free_entropy", "energy")}
    observables = {n: e for n, e in statement.observables.items() if n not in potentials}
    return {
        "The model": list(_statement(model, statement, values)),
        "The replica calculation": calculation,
        "The potential": [] if calculation else _formulas("", potentials),
        "The equations": ["The overlaps obey" + _display(flow.latex(_LINE))]
        if flow
        else _equations(statement),
        "Observables": _formulas("", observables),
        "Stability": _formulas(
            "A solution is valid where each of these is positive.", statement.conditions
        ),
    }


def _statement(model: Reportable, statement: Statement, values: Values) -> Iterator[str]:
    yield rf"\texttt{{{_breakable(repr(model))}}}"
    fixed = [(sp.Symbol(name), v) for name, v in values.items() if str(v) != name]
    lists = {
        "Fixed controls": [f"{latex(name)} = {latex(value)}" for name, value in fixed],
        "Open controls": _ranges(statement.controls),
        "Order parameters": _ranges(statement.order_parameters),
        "Conjugate parameters": _ranges(statement.conjugates),
    }
    for words, items in lists.items():
        if items:
            yield f"{words}: {', '.join(f'${_in_ascii(item)}$' for item in items)}."


def _ranges(domains: Mapping[sp.Symbol, Domain]) -> list[str]:
    return [rf"{latex(x)} \in ({latex(a)}, {latex(b)})" for x, (a, b) in domains.items()]


def _steps(model: Reportable, given: Given) -> Steps | None:
    """The replica calculation, if the model makes one."""
    try:
        steps = model.replicas(given) if hasattr(model, "replicas") else None
    except UnsupportedError:
        return None
    return steps if steps and "replicated" in steps else None


def _calculation(steps: Steps) -> list[str]:
    words = (
        r"For $n$ replicas, $\ln \langle Z^n \rangle / N$ is the extremum of an action over their "
        r"overlaps. Under the ansatz it has an entropic part $G_S$ and an energetic part $G_E$."
    )
    slope = " The quenched average is its slope at $n = 0$." * ("entropic slope" in steps)
    if steps.inverse_temperature is not None:
        beta = latex(steps.inverse_temperature)
        slope += (
            rf" The action is at ${beta} = 1/T$, and the later lines are for ${beta} \to \infty$."
        )
        slope += rf" In those, $n$ stands for ${beta} n$." * ("energy" in steps)
    return [words + slope + _display(steps.latex(_LINE))]


def _equations(statement: Statement) -> list[str]:
    if not statement.equations:
        return []
    is_stationary = statement.potential is not None and not statement.given_equations
    words = "The saddle point satisfies" if is_stationary else "The order parameters satisfy"
    return [words + _display(statement.equations.latex(_LINE))]


def _formulas(words: str, formulas: Mapping[str, sp.Expr]) -> list[str]:
    rows = [(sp.Symbol(name), sp.S(formula)) for name, formula in formulas.items()]
    return [words + _display(in_a_column(rows, _LINE))] if rows else []


def _listed(entries: object) -> Sequence[Any]:
    """What was given as a list, or as its only entry."""
    return entries if isinstance(entries, list | tuple) else [entries]


def _expansion(model: Reportable, entry: object, given: Given) -> Expansion:
    if isinstance(entry, Expansion):
        return entry
    if isinstance(entry, str | sp.Symbol):
        return model.expand(entry, given)
    raise InputError(
        f"An expansion is the name of an observable or a result of `expand`, not {entry!r}."
    )


def _series(found: Expansion) -> Iterator[str]:
    place = rf"{latex(found.centre.variable)} \to {latex(found.centre.point)}"
    is_plain = found.centre.point.is_Atom or found.centre.point.is_infinite
    words = f"As ${_in_ascii(place)}$," if is_plain else "About the centre,"
    yield words + _display(found.latex(_LINE))


def _drawings(figures: Any) -> list[tuple[str, Drawing]]:
    """Each figure's caption, and the function that draws it."""
    pairs: Iterable[tuple[object, Any]] = (
        figures.items() if type(figures) is dict else (("", f) for f in _listed(figures))
    )
    return [(str(caption), _drawing(figure)) for caption, figure in pairs]


def _drawing(figure: Any) -> Drawing:
    if hasattr(figure, "plot"):
        return lambda ax: figure.plot(ax=ax)
    if callable(figure):
        return lambda ax: figure(ax)
    raise InputError(
        f"A figure is a result that plots, such as a curve, or a function of axes, not {figure!r}."
    )


def _figure(file: Path, caption: str) -> str:
    picture = rf"\includegraphics[width=0.7\linewidth]{{{file.name}}}"
    below = rf"\\*\relax {_breakable(caption)}" if caption else ""
    return f"\\begin{{center}}\n{picture}{below}\n\\end{{center}}"


def _display(aligned: str) -> str:
    """An `aligned` environment as a display that can run over the end of a page."""
    lines = aligned.removeprefix(r"\begin{aligned}").removesuffix(r"\end{aligned}").strip()
    lines = lines.replace(r"\\[4pt] ", "\\\\[4pt]\n")
    lines = lines.replace(f"{BEFORE_DEFINITIONS} ", "\n\\intertext{where}\n")
    return f"\n\\begin{{align*}}\n{_in_ascii(lines)}\n\\end{{align*}}"


def _in_ascii(formula: str) -> str:
    """A formula that pdflatex can read. Other characters stand only in the text of names."""
    return re.sub(r"[^ -~\n]", lambda match: prose(match[0]), formula)


def _breakable(text: str) -> str:
    """A user's text, escaped. A word that is too long for a line, such as a formula, may break."""
    words = (re.findall(r".{1,30}", word) for word in text.split())
    return " ".join(r"\allowbreak{}".join(map(prose, pieces)) for pieces in words)
