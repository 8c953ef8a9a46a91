"""Names that are LaTeX are set as SymPy sets them, and all other text stays text."""

import shutil
import subprocess

import pytest
import sympy as sp
from matplotlib.mathtext import MathTextParser

from replica import Theory
from replica.results.output.style import label
from replica.symbolic.display import latex_names
from replica.symbolic.display.printers import latex, latex_name

LATEX = [
    r"\hat{q}",
    r"w^*",
    r"q_{ab}",
    r"sigma^2",
    r"\alpha",
    r"\alpha_c",
    r"\lambda_\mathrm{max}",
    r"\hat{\chi}_0",
    r"\mathcal{E}_{g}",
    r"q^{(1)}",
    r"T_{\text{eff}}",
    r"\tilde{\alpha}'",
    r"x_1^2",
    r"\frac{a}{b}",
]
TEXT = [
    r"\input{x}",
    r"\write18",
    r"50%",
    r"a$b",
    r"q_{ab",
    r"q}",
    r"x^",
    r"x^{a}^{b}",
    r"\hat",
    r"\\",
    r"x_{a&b}",
    r"x_{#}",
    r"\alphabet",
    r"^^5cinput",
    r"x_{%}",
    r"\text{a_b}",
    r"\mathrm",
    r"x_\hat{q}",
    r"critical^2",
    r"{}",
    r"\frac{a}",
]


@pytest.mark.parametrize("name", LATEX)
def test_a_name_in_latex_is_set_as_sympy_sets_it(name):
    assert latex_name(name) == sp.latex(sp.Symbol(name)) == label(name).strip("$")


def test_any_other_name_is_text():
    assert [name for name in TEXT if not latex_name(name).startswith(r"\text{")] == []
    assert [name for name in TEXT if "$" in label(name).replace(r"\$", "")] == []


@pytest.mark.parametrize("word", ["critical", "local", "uniform", "slabs", "threshold"])
def test_a_word_stays_whole(word):
    assert latex_name(word) == rf"\text{{{word}}}"


def test_equations_and_series_keep_the_names():
    u, c = sp.Symbol(r"\hat{q}"), sp.Symbol("sigma^2")
    theory = Theory(
        equations=[u - c * (1 - u**2)], order_parameters={u: (0, 1)}, controls={c: (0, sp.oo)}
    )
    for text in (theory.equations.latex(), theory.expand(u.name, order=3).latex()):
        assert r"\hat{q}" in text and r"\sigma^{2}" in text and r"\text{" not in text


def every_command():
    arguments = {"s": "", "a": "{q}", "f": "{Q}", "q": "{a}{b}"}
    return [rf"\{name}{arguments[kind]}" for name, kind in latex_names._COMMANDS.items()]


def test_matplotlib_sets_every_such_name():
    labels = list(map(label, LATEX + every_command()))
    assert all(text.startswith("$") for text in labels)
    MathTextParser("path").parse(" ".join(labels))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_pdflatex_sets_a_power_of_every_name(tmp_path):
    body = "\n\n".join(f"${latex(sp.Symbol(n) ** 2)}$" for n in LATEX + TEXT + every_command())
    head = r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}"
    (tmp_path / "names.tex").write_text(f"{head}\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "names.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-500:]
