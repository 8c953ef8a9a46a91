"""The tables of docs/capabilities.md: a call holds each cell true.

"yes" is a call that answers, "no" is one that is refused, and "some" is one of each.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import sympy as sp
from sympy import oo
from sympy.stats import Normal

from manual import ROOT
from replica import Average, Couplings, Hamiltonian, InputError, Mean, Theory, models
from replica.models import Units

s, s2, w, t, b = sp.symbols("s s2 w t b")
x = Normal("x", 0, 1)
TABLE = np.random.default_rng(0).normal(size=(40, 2))
WARM = {"alpha": 1, "T": 1}


class Case(NamedTuple):
    build: Callable
    controls: dict
    """A series is in the first of these."""
    observable: str = "eps_g"


def case(model, *arguments, at, observable="eps_g", **structure):
    return Case(partial(model, *arguments, **structure), at, observable)


def pairs(q):
    return q**2 / 2


ROWS = {
    "Hamiltonian": case(
        Hamiltonian, Couplings(pairs) - Mean(s), s, weights="binary", at={"T": 2}, observable="q"
    ),
    "SpinGlass": case(models.SpinGlass, at={"T": 2}, observable="energy"),
    "Perceptron": case(models.Perceptron, at=WARM),
    "Storage": case(models.Storage, at=WARM, observable="eps_t"),
    "GaussianMixture": case(models.GaussianMixture, separation=1, at=WARM),
    "finite committee": case(models.CommitteeMachine, K=3, Kp=3, at=WARM),
    "infinite committee": case(models.CommitteeMachine, K=oo, Kp=oo, at=WARM),
    "finite tree": case(models.TreeCommittee, K=3, at=WARM),
    "infinite tree": case(models.TreeCommittee, K=oo, at=WARM),
    "three classes": case(models.Network, Units(3, "linear", "largest"), at=WARM),
    "finite soft committee": case(models.SoftCommittee, K=2, at={"alpha": 1}),
    "infinite soft committee": case(models.SoftCommittee, K=oo, at={"alpha": 3}),
    "MultiIndex": case(models.MultiIndex, label=sp.sign, at={"alpha": 1}),
    "OnlineLearning": case(models.OnlineLearning, rule=lambda y, h: y, at={"alpha": 1}),
    "LinearPerceptron": case(models.LinearPerceptron, noise=1, at={"alpha": 2}),
    "HighLow": case(models.HighLow, at={"alpha": 1}),
    "QueryByCommittee": case(models.QueryByCommittee, 2, at={"alpha": 1}),
    "SmoothNetwork": case(models.SmoothNetwork, (w * x - x**3) ** 2 / 2, [w], at={"P": 100}),
    "KernelRegression": case(
        models.KernelRegression, TABLE, TABLE[:, 0], gamma=0.5, decay=0.1, at={"P": 10}
    ),
    "Theory": case(Theory, b * w - w**2 / 2, [w], [b], at={"b": 1}, observable="w"),
}


def varied(row, at=None, **structure):
    build, controls, observable = ROWS[row]
    return Case(partial(build, **structure), at or controls, observable)


SINGLE_LAYERS = "Perceptron", "Storage", "GaussianMixture"
LOGISTIC = {"at": {"alpha": 1}, "weights": "gaussian", "loss": "logistic", "decay": 1}
RIDGE = {**LOGISTIC, "loss": "square"}
TWO_COMPONENTS = case(
    Hamiltonian,
    Couplings(pairs, of=(s, s2)) - Mean(s * s2),
    (s, s2),
    weights="binary",
    at={"T": 2},
)
NESTED = Average(sp.log(Average(1 / (1 + (b * s + t) ** 2), s)), t)

# Where the row's own case does not serve: one that answers, and one that is refused.
ANSWERS = {
    **{(row, "evolve"): varied(row, **RIDGE) for row in SINGLE_LAYERS},
    **{
        (row, "evolve"): varied(row, at={"alpha": 1})
        for row in ("finite tree", "infinite tree", "three classes")
    },
    **{
        ("infinite soft committee", ansatz): varied("infinite soft committee", T=1)
        for ansatz in ("rs", "annealed", "1rsb", "full")
    },
    ("finite tree", "1rsb"): case(
        models.Network, Units(2, output="parity"), teacher=None, tree=True, at={"alpha": (3, 5)}
    ),
}
REFUSED = {
    **{(row, "prove"): varied(row, **LOGISTIC) for row in SINGLE_LAYERS},
    ("Hamiltonian", "1rsb"): TWO_COMPONENTS,
    ("Hamiltonian", "full"): TWO_COMPONENTS,
    ("Hamiltonian", "prove"): varied("Hamiltonian", at={"T": 0.3}, ansatz="1rsb"),
    ("SpinGlass", "prove"): varied("SpinGlass", at={"T": 0.5}, ansatz="1rsb"),
    ("infinite tree", "prove"): case(
        models.Network, Units(oo), tree=True, loss="logistic", at=WARM
    ),
    ("MultiIndex", "prove"): varied("MultiIndex", label=lambda u, v: sp.sign(u) + sp.sign(v)),
    ("LinearPerceptron", "prove"): varied("LinearPerceptron", inputs="queries"),
    ("LinearPerceptron", "evolve"): varied("LinearPerceptron", inputs="queries"),
    ("Theory", "prove"): case(Theory, NESTED * w - w**2 / 2, [w], [b], at={"b": 1}),
}
# Every commit tries these rows, and the refusals that cost nothing. The long tests try the rest.
QUICK_ROWS = {"Perceptron", "OnlineLearning", "HighLow", "QueryByCommittee", "KernelRegression"}
QUICK_ROWS |= {"SmoothNetwork", "Theory", "LinearPerceptron"}
BATCHES = 3


def call(column, build, controls, observable):
    first, *others = controls
    if column == "series":
        fixed = {name: controls[name] for name in others}
        return build().series(observable, order=1, at=oo if first in ("T", "P") else 0, **fixed)
    if column == "prove":
        return build().solve(digits=3, prove=True, **controls).enclosures
    if column == "simulate":
        return build().simulate(samples=2, **({} if first == "P" else {"size": 12}), **controls)
    if column == "evolve":
        return build().evolve(steps=1, digits=3, **controls).points
    if column == "high-t":
        controls = {name: value for name, value in controls.items() if name != "T"}
    model = build(ansatz=column)
    is_interval = isinstance(controls.get(first), tuple)
    return (model.transitions if is_interval else model.solve)(digits=3, **controls)


def cells():
    page = (ROOT / "docs" / "capabilities.md").read_text(encoding="utf-8")
    for table in re.findall(r"^\| Model \|.*\n(?:\|.*\n)+", page, flags=re.MULTILINE):
        plain = re.sub(r"\]\([^)]*\)|[\[`]", "", table)
        (_, *columns), _, *rows = (line.strip("| ").split(" | ") for line in plain.splitlines())
        for row, *verdicts in rows:
            for column, verdict in zip(columns, verdicts, strict=True):
                yield row, column, verdict


def hold(row, column, verdict):
    assert verdict in ("yes", "no", "some")
    if verdict != "no":
        assert call(column, *ANSWERS.get((row, column), ROWS[row]))
    if verdict != "yes":
        with pytest.raises(InputError) as refusal:
            call(column, *REFUSED.get((row, column), ROWS[row]))
        assert "Unknown" not in str(refusal.value)  # That would be a slip in this file.


def is_quick(row, column, verdict):
    return row in QUICK_ROWS or (verdict == "no" and column not in ("prove", "evolve"))


@pytest.mark.parametrize("row, column, verdict", [cell for cell in cells() if is_quick(*cell)])
def test_a_quick_cell_is_true(row, column, verdict):
    hold(row, column, verdict)


# In a few batches, so that these do not crowd out the other long tests in a commit's draw.
@pytest.mark.long
@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_slow_cells_are_true(batch):
    for cell in [cell for cell in cells() if not is_quick(*cell)][batch::BATCHES]:
        print(*cell)  # A failure's output then ends with its cell.
        hold(*cell)


def test_every_model_has_a_row():
    assert {row for row, _, _ in cells()} == set(ROWS)
    shown = tuple(entry.build.func for entry in ROWS.values())
    exported = (getattr(models, name) for name in models.__all__)
    assert [m for m in exported if hasattr(m, "solve") and not issubclass(m, shown)] == []
