"""Reports, from Python and from the command line."""

import shutil
import subprocess
from pathlib import Path

import pytest
import sympy as sp
from checks import run

from replica import Couplings, Hamiltonian, InputError, Mean, Theory
from replica.models import CommitteeMachine, Perceptron, TreeCommittee
from replica.numerics.special import majority, orthant, tree_entropy, tree_means
from replica.symbolic.display.printers import latex

s, q, a = sp.symbols("s q a")
TITLE = r"50% of $α$ & \input{x} ő þ 字"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_sections_are_in_order():
    model = Perceptron()
    source = model.report(
        "my notes.tex",
        expansions="eps_g",
        figures={"[A] curve": model.curve(alpha=[1, 2], digits=3)},
    )
    assert Path("my notes.tex").read_text() == source
    headings = ["The model", "The replica calculation", "The equations", "Expansions", "Figures"]
    places = [source.index(rf"\section{{{heading}}}") for heading in headings]
    assert places == sorted(places)
    assert "{my-notes-figure-1.pdf}" in source and Path("my-notes-figure-1.pdf").exists()


def test_a_theory_without_replicas_shows_its_potential():
    source = Theory(a * q - q**2, order_parameters={q: (0, sp.oo)}, controls=[a]).report()
    assert "The potential" in source and "replica calculation" not in source


@pytest.mark.parametrize(
    ("model", "definition"),
    [
        (TreeCommittee(3), "$S_K(x)$ is the mean"),
        (CommitteeMachine(3, 1), r"$Z_K(\mu, v)$ is the probability"),
    ],
    ids=["tree", "committee"],
)
def test_only_the_special_functions_that_are_shown_are_defined(model, definition):
    source = model.report()
    assert source.count(definition) == 1 and "H_2" not in source and "TreeEntropy" not in source


@pytest.mark.parametrize(
    "call",
    [
        majority.Vote(5, 1, q, a),
        majority.LabelEntropy(1, 0, 0, q, a, s),
        majority.DisagreementOfFive(0, 0, 0, q, a, s),
        orthant.Orthant(q, a, s),
        tree_entropy.ParityEntropy(2, 1, q),
        tree_means.TreeMean(0, 0, 0, 0, 0, 0, 3, q, a, s),
        tree_means.Agreement(a, 0, q),
    ],
    ids=lambda call: type(call).__name__,
)
def test_a_special_function_is_defined_under_the_letter_that_it_is_shown_by(call):
    letter = latex(call).split("_")[0]
    assert letter and call.legend.startswith(f"${letter}_")


def test_text_is_escaped_and_the_document_compiles():
    energy, seen = Couplings(lambda q: q**2 / 2), {"m_%": Mean(s)}
    glass = Hamiltonian(energy, s, weights="binary", observables=seen, T=sp.Symbol("τ"))
    source = glass.report("glass.tex", title=TITLE)
    assert r"\input" not in source and r"50\% of \$" in source and "Stability" in source
    if shutil.which("pdflatex"):
        log = subprocess.check_output(["pdflatex", "-halt-on-error", "glass.tex"])
        assert b"Overfull" not in log


@pytest.mark.parametrize("wrong", [{"expansions": [3]}, {"figures": ["eps_g"]}, {"alpha": [1, 2]}])
def test_a_mistake_leaves_the_old_file(wrong):
    Path("old.tex").write_text("old")
    with pytest.raises(InputError):
        Perceptron().report("old.tex", **wrong)
    assert Path("old.tex").read_text() == "old"


def test_the_command_prints_or_writes():
    status, out, _ = run("report perceptron T=T")
    assert status == 0 and out.startswith(r"\documentclass")
    assert run("report perceptron alpha=1:2:2 --plot q --expand q --order 1 -o a.tex")[0] == 0
    assert "Expansions" in Path("a.tex").read_text() and Path("a-figure-1.pdf").exists()


@pytest.mark.parametrize("words", ["-o a.pdf", "--plot q -o a.tex", "alpha=1:2:2 --plot q"])
def test_the_command_refuses_before_it_works(words):
    assert run(f"report perceptron {words}")[0] == 2 and not list(Path().iterdir())
