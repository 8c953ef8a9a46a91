import shutil
import subprocess

import pytest
import sympy as sp
from matplotlib.figure import Figure

from replica.derivations import derive, figures
from replica.derivations.cross_checks import queries
from replica.derivations.framework.catalogue import claims, names
from replica.derivations.framework.entries import CrossCheck
from replica.models.queries import high_low

EQUATIONS = {2: 18, 3: 16, 4: 40, 5: 6}
ERRATA = {"4.14", "4.17, 4.18", "4.30", "4.34", "5.2/dimension", "5.3/sequence", "5.3/greedy"}


@pytest.fixture(scope="module")
def report():
    return derive("sollich")


def test_no_equation_is_missing():
    stated = {
        name for claim in claims("sollich") if "/" not in claim.label for name in names(claim.label)
    }
    assert stated == {f"{s}.{n + 1}" for s, count in EQUATIONS.items() for n in range(count)}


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
