import argparse
import json
import shutil
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from replica import InputError
from replica.cli.commands import derive as command
from replica.derivations import derive, sollich
from replica.derivations.framework import Compare, Stated, Step, result, routes
from replica.derivations.framework.comparison import AGREES, DIFFERS, FAILS, shared_digits
from replica.derivations.framework.report import Report, Section
from replica.results.value import Value

x = sp.Symbol("x")
ROOT_TWO = Value("1.41421356237309504880168872421", 30)


@pytest.mark.parametrize(
    ("comparison", "verdict"),
    [
        (Compare("f", (x**2 - 1) / (x - 1), x + 1), AGREES),
        (Compare("f", x, x + sp.Rational(1, 10**40)), FAILS),
        (Compare("f", 1 + x + sp.O(x**2), 1 + x + sp.O(x**3)), FAILS),
        (Compare("f", x, printed=2 * x, corrected=x), DIFFERS),
        (Compare("f", x, printed=2 * x, corrected=3 * x), FAILS),
        (Compare("f", 2 * x, printed=2 * x, corrected=x), FAILS),
        (Compare("f", ROOT_TWO, sp.sqrt(2), digits=30), AGREES),
        (Compare("f", ROOT_TWO, sp.sqrt(2), digits=33), FAILS),
        (Compare("f", 0.918, Decimal("0.92")), AGREES),
        (Compare("f", 0.914, Decimal("0.92")), FAILS),
        (Compare("f", np.eye(2) + 1e-12, np.eye(2), within=1e-9), AGREES),
        (Compare("f", [1, 2], [1, 2, 3]), FAILS),
        (Compare("f", [], []), FAILS),
        (Compare("f", np.True_, True), AGREES),
        (Compare("f", 1, True), FAILS),
        (Compare("f", False), FAILS),
        (Compare("f", 0, printed=0), AGREES),
    ],
)
def test_verdict_is_computed(comparison, verdict):
    assert comparison.verdict()[0] == verdict


@given(st.integers(1, 40), st.integers(-30, 30))
def test_shared_digits_counts_significant_places(place, scale):
    first = sp.Rational(7, 3) * sp.Integer(10) ** scale
    assert shared_digits(first, first + 3 * sp.Integer(10) ** (scale - place), 50) == place


def test_a_result_that_raises_or_compares_nothing_fails():
    def raising():
        yield Compare("f", 1, 1)
        raise ZeroDivisionError("no luck")

    assert result("1", "")(raising).check().reason == "ZeroDivisionError: no luck"
    assert result("1", "")(lambda: iter([Step("Only words.")])).check().verdict == FAILS
    assert result("1", "")(lambda: iter([Compare("f", np.nan, 1)])).check().verdict == FAILS


def test_a_report_names_each_side_and_always_shows_what_is_only_stated():
    working = [Stated("Given."), Step("Next."), Compare("f", 1, 1), Compare("g", 2, printed=2)]
    report = Report((Section("paper", "", (result("1", "")(lambda: iter(working)).check(),)),))
    assert "Given." in repr(report) and "Next." not in repr(report)
    assert report.document()["results"][0]["working"][2:] == [
        {"quantity": "f", "derived": "1", "expected": "1"},
        {"quantity": "g", "derived": "2", "printed": "2"},
    ]


def test_routes_must_all_agree_and_be_several():
    def check(**found):
        return routes("√2", 20)(lambda: found).check()

    assert check(a=ROOT_TWO, b=sp.sqrt(2)).verdict == AGREES
    assert check(a=ROOT_TWO, b=sp.sqrt(2), c=1.41421).reason == "6 of 20 digits"
    assert check(a=ROOT_TWO).verdict == FAILS


MODULE = """
from replica.derivations.framework import *

@result("9.10, 9.11", "Later.")
def later():
    yield Step("A step.", 7)
    yield Compare("f", {derived}, printed=2, corrected=1, how="a factor 2")

EARLIER = Definition("9.2", "Earlier.", figure)

@figure("1a", "A line.")
def line(ax):
    ax.plot([0, 1])
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command on a paper that holds one made-up module."""

    def run(*words, derived=1):
        (tmp_path / "made_up.py").write_text(MODULE.format(derived=derived))
        monkeypatch.setattr(sollich, "__path__", [str(tmp_path)])
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        return command.run(parser.parse_args(words)), capsys.readouterr().out

    yield run
    sys.modules.pop("replica.derivations.sollich.made_up", None)


def test_a_new_module_is_found_and_written_out(run, tmp_path):
    status, printed = run("Sollich", "--json", "-o", str(tmp_path / "out"))
    entries = json.loads(printed)["results"]
    assert status == 0
    assert [(e["equation"], e["verdict"]) for e in entries] == [
        ("9.2", "definition"),
        ("9.10, 9.11", DIFFERS),
    ]
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"report.txt", "report.tex", "report.json", "sollich-1a.png"}


def test_one_equation_shows_its_steps_and_a_failure_sets_the_status(run):
    status, printed = run("sollich", "9.11", derived=3)
    assert status == 1
    assert "A step. 7" in printed and "Earlier" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["solich"], "did you mean 'sollich'"), (["sollich", "77"], "77"), (["sollich", 4.1], "text")],
)
def test_unknown_names_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        derive(*arguments)


def awkward_report():
    def work():
        yield Step(r"50% of \input{x} & <b> λ_V² ≤ Δα₁ ☃", sp.Matrix([[x, 1]]))
        yield Compare("ε", [1e-20, True], [1e-20, True])

    outcome = result("1.1", "$#^~")(work).check()
    return Report((Section("paper", "§V", (outcome,)),), detailed=True)


def test_text_stays_text():
    assert "<b> " not in awkward_report()._repr_html_()
    assert r"$\lambda$$_{V}$" in awkward_report().to_latex()
    assert r"\input" not in awkward_report().to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    (tmp_path / "report.tex").write_text(awkward_report().to_latex())
    subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=tmp_path, check=True)
    assert (tmp_path / "report.pdf").stat().st_size > 0
