from functools import cache

import sympy as sp
from matplotlib.figure import Figure

from replica.derivations import figures
from replica.derivations.framework import Compare
from replica.derivations.sompolinsky import committee


def test_a_wrong_series_fails(monkeypatch):
    right = committee.expansion
    wrong = committee.alpha**2 * sp.Rational(1, 1000)
    monkeypatch.setattr(committee, "expansion", lambda name, order: right(name, order) + wrong)
    comparisons = (line for line in committee.entropy.work() if isinstance(line, Compare))
    assert any(line.verdict()[0] == "FAILS" for line in comparisons)


def test_the_panels_draw_on_the_axes_they_are_given(monkeypatch):
    monkeypatch.setattr(committee, "GRID", [0.5, 1])
    monkeypatch.setattr(committee, "_curves", cache(committee._curves.__wrapped__))
    for name in ("errors", "entropies", "prior"):
        ax = Figure().subplots()
        assert figures("sompolinsky")[f"committee-{name}"](ax) is ax
        assert ax.get_xlabel() and ax.get_ylabel() and len(ax.get_legend().texts) >= 3
