"""The reports of thirty models fit their pages, and show formulas that equal their sources."""

import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp
from export.formula_values import REPLICAS, Scope, depth
from export.unseen_models import MODELS

from replica.export import report
from replica.symbolic import equations
from replica.symbolic.display import columns
from replica.symbolic.display.naming import Names
from replica.theories.replicas import steps

QUICK = ("clusters with a bias", "warm parity tree", "online Adatron")
POINTS, MOST_DRAWS, TOLERANCE = 3, 200, 1e-6
SIGNED = ("R", "margin", "bias", "J", "b", "M", "Q_hat")
"""The names that start so take either sign."""


def drawn(symbols, rng):
    values = {x: rng.uniform(0.05, 0.95) for x in sorted(symbols, key=str)}
    values |= {x: rng.uniform(-0.5, 0.5) for x in values if x.name.startswith(SIGNED)}
    return values | {x: float(REPLICAS) for x in values if x.name == "n"}


def assert_equal(source, shown, definitions):
    """Wherever the old sides are real, the new ones equal them, but for one constant factor."""
    rng, nesting, compared = np.random.default_rng(0), max(map(depth, source)), 0
    factors = None
    for _ in range(MOST_DRAWS):
        values = drawn(sp.Tuple(*source).free_symbols, rng)
        with np.errstate(all="ignore"):
            old = np.array(list(map(Scope(values, {}, nesting), source)))
            if np.isnan(old).any():
                continue
            new = np.array(list(map(Scope(values, definitions, nesting), shown)))
        factors = factors or ([old[0] / new[0]] if new[0] else [1, -1])
        factors = [k for k in factors if np.allclose(old, k * new, TOLERANCE, TOLERANCE / 100)]
        assert factors, source
        if (compared := compared + 1) == POINTS:
            return
    pytest.fail(f"No real value was found for {source}.")


@pytest.fixture
def displays(monkeypatch):
    """For each display, the pairs of sides that went in and the names that came out."""
    sources, results = [], []

    def in_a_column(pairs, *rest, whole=columns.in_a_column):
        sources.append(pairs)
        return whole(pairs, *rest)

    def narrowed(*arguments, whole=columns.narrowed):
        results.append(whole(*arguments))
        return results[-1]

    monkeypatch.setattr(columns, "narrowed", narrowed)
    for module in report, equations, steps:
        monkeypatch.setattr(module, "in_a_column", in_a_column)
    return sources, results


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in MODELS]
)
def test_a_report_is_true_to_its_source_and_fits_the_page(name, displays, tmp_path):
    MODELS[name]().report(tmp_path / "report.tex")
    assert displays[0]
    for pairs, names in zip(*displays, strict=True):
        for k, pair in enumerate(pairs):
            assert_equal(pair, names.exprs[2 * k : 2 * k + 2], names.definitions)
    if not shutil.which("pdflatex"):
        pytest.skip("The formulas are right, but there is no pdflatex to set them.")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "report.tex"], cwd=tmp_path)
    assert b"Overfull" not in log


def test_the_check_sees_a_wrong_definition():
    t, x, y = sp.symbols("t x y")
    pair = y, sp.log(sp.cosh(x * t) + y)
    names = Names(pair)
    names.abbreviate(sp.cosh(x * t))
    assert_equal(pair, names.exprs, names.definitions)
    with pytest.raises(AssertionError):
        assert_equal(pair, names.exprs, dict.fromkeys(names.definitions, sp.cosh(x * y)))
