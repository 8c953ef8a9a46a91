"""What `to_json` writes comes back whole, and a damaged file is refused before it costs much."""

import json

import pytest
import sympy as sp
from checks import ROOT, formula

import replica
from replica import InputError, Theory, UnsupportedError
from replica.models import Perceptron, Storage
from replica.models.architecture import Architectures

a = sp.Symbol("a")


@pytest.fixture
def reloaded(tmp_path):
    """Of a result, or of a document."""

    def load(result):
        path = tmp_path / "result.json"
        path.write_text(json.dumps(result)) if isinstance(result, dict) else result.to_json(path)
        return replica.load(path)

    return load


@pytest.mark.parametrize(
    "facts",
    [
        {"nonzero": True},
        {"nonpositive": True},
        {"zero": False},
        {"integer": False, "real": True},
        {"extended_positive": True},
        {"finite": True},
        {"irrational": True},
    ],
    ids=str,
)
def test_a_loaded_series_keeps_its_symbols(facts, reloaded):
    k = sp.Symbol("k", **facts)
    found = Theory(observables={"v": sp.exp(k * a)}, controls=[a, k]).expand("v", order=2)
    assert reloaded(found).coefficient(2) == k**2 / 2


def test_a_released_series_opens():
    found = replica.load(ROOT / "tests/formats/1/expansion.json")
    k = sp.Symbol("k", positive=True)
    assert found.coefficient(2) == k**2 / 2


def test_comparisons_and_a_single_transition_are_stored(reloaded):
    model = Perceptron(weights="gaussian", teacher="linear", decay=1)
    several = model.simulate(alpha=[1, 2], size=6, samples=3).compare(model)
    (capacity,) = Storage().transitions(alpha=(1, 3), digits=20)
    for result in (several, several[0], capacity, Architectures(K=3, K0=1).compare(1)):
        again = reloaded(result)
        assert (type(again), repr(again)) == (type(result), repr(result))
        assert again.document() == result.document()
    assert dict(reloaded(several[1])) == dict(several[1])


SYMBOL, THREE = ["symbol", "b", 0], ["rational", "0x3", "0x1"]


def chained(first, kind, arguments, count):
    """A series with a coefficient of `count` rows, each of which is `kind` of the one before."""
    document = formula(sp.exp(a)).expand("v", order=1).document()
    rows = document["formulas"]
    rows.append(first)
    for _ in range(count):
        rows.append([kind, *[len(rows) - 1] * arguments])
    document["terms"][-1][1] = len(rows) - 1
    return document


@pytest.mark.parametrize(
    "chain",
    [
        *((SYMBOL, kind, 2, 60) for kind in ("Add", "Mul", "Pow", "Max", "Tuple", "atan2")),
        (SYMBOL, "Add", 2, 20),
        (SYMBOL, "Mul", 50, 5),
        (SYMBOL, "sinh", 1, 60),
        (THREE, "Pow", 2, 3),
        (THREE, "exp", 1, 5),
        (THREE, "factorial", 1, 4),
        (["rational", hex(10**9), "0x1"], "gamma", 1, 1),
        (["rational", hex(10**6), "0x1"], "bernoulli", 1, 1),
        (["rational", hex(10**5000), "0x1"], "Add", 1, 0),
    ],
    ids=lambda chain: f"{chain[1]}-{chain[3]}",
)
def test_a_small_file_of_a_vast_formula_is_refused(chain, reloaded):
    with pytest.raises(InputError, match="damaged.*past the limit"):
        reloaded(chained(*chain))


def test_a_formula_counts_each_time_that_it_is_used(reloaded):
    document = chained(SYMBOL, "Add", 2, 7)
    assert reloaded(document).coefficient(1).doit() == 128 * sp.Symbol("b")
    document["terms"] = [[str(k), document["terms"][-1][1]] for k in range(100)]
    with pytest.raises(InputError, match="past the limit"):
        reloaded(document)


def test_what_would_not_load_is_not_saved(tmp_path):
    k = sp.Symbol("k", positive=True)
    deep = k
    for _ in range(11):
        deep = sp.sin(deep)
    found = Theory(observables={"v": a * deep}, controls=[a, k]).expand("v", order=1)
    with pytest.raises(UnsupportedError, match="pickle"):
        found.to_json(tmp_path / "deep.json")


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("point", lambda d: d["values"].update(q="1e" + "9" * 3000)),
        ("point", lambda d: d.update(notes=[1])),
        ("phase-diagram", lambda d: d["cuts"][0].update(digits=10**9)),
        ("expansion", lambda d: d["centre"].update(omitted="1e200")),
        ("expansion", lambda d: d["centre"].update(variable=d["centre"]["at"])),
        ("expansion", lambda d: d["formulas"].append(["float", "0x1", 0, 10**9])),
        ("expansion", lambda d: d["formulas"].append(["Add", -1, -1])),
    ],
)
def test_other_damage_is_refused(kind, damage, reloaded):
    document = json.loads((ROOT / f"tests/formats/1/{kind}.json").read_text("utf-8"))
    damage(document)
    with pytest.raises(InputError, match="damaged"):
        reloaded(document)
