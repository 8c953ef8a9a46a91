import shutil
import subprocess

import pytest
import sympy as sp
from matplotlib.figure import Figure

from replica.derivations import derive, figures
from replica.derivations.cross_checks import queries
from replica.derivations.framework import Compare
from replica.derivations.framework.catalogue import claims
from replica.derivations.framework.entries import CrossCheck
from replica.models.queries import high_low

ERRATA = {"4.14", "4.17, 4.18", "4.30", "4.34", "5.2/dimension", "5.3/sequence", "5.3/greedy"}


@pytest.fixture(scope="module")
def report():
    return derive("sollich")


def test_only_the_known_errata_differ(report):
    assert [(o.label, o.reason) for o in report.outcomes if o.verdict == "FAILS"] == []
    assert {o.label for o in report.outcomes if o.verdict == "differs from print"} == ERRATA


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_report_compiles(report, tmp_path):
    (tmp_path / "report.tex").write_text(report.to_latex())
    subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=tmp_path, check=True)
    assert "[U+" not in report.to_latex()


def test_a_broken_model_fails(monkeypatch):
    monkeypatch.setitem(high_low.DISTANCES, "midpoint", sp.Rational(1, 5))
    assert not derive("sollich", "5.1").passed


@pytest.mark.parametrize("equation", ["3.13", "3.14", "3.15", "3.16"])
def test_a_wrong_closed_form_fails(equation, monkeypatch):
    right = high_low.mean_width
    monkeypatch.setattr(high_low, "mean_width", lambda *given: right(*given) + sp.S(10) ** -20)
    monkeypatch.setattr(high_low, "_statement", high_low._statement.__wrapped__)
    (claim,) = (claim for claim in claims("sollich") if claim.label == equation)
    comparisons = (line for line in claim.work() if isinstance(line, Compare))
    assert "the model" in next(c.quantity for c in comparisons if c.verdict()[0] == "FAILS")


@pytest.mark.parametrize("check", [c for c in vars(queries).values() if isinstance(c, CrossCheck)])
def test_cross_checks_agree(check):
    outcome = check.check()
    assert outcome.verdict == "agrees", outcome.reason


def test_every_panel_draws_on_the_axes_it_is_given():
    panels = figures("sollich")
    assert list(panels) == ["1a", "1b", "2a", "2b", "3a", "3b", "3c", "4"]
    for draw in panels.values():
        ax = Figure().subplots()
        assert draw(ax) is ax
        assert ax.get_xlabel() and ax.get_ylabel() and len(ax.get_legend().texts) >= 3
    assert min(ax.lines[0].get_ydata()) == pytest.approx(0.89, abs=0.002)
