"""Networks where they must reduce to something known, and where they refuse."""

import pytest
import sympy as sp
from sympy import oo

from replica.errors import InputError, PrecisionError, UnsupportedError
from replica.models import (
    CommitteeMachine,
    Network,
    Perceptron,
    SoftCommittee,
    TreeCommittee,
    Units,
)
from replica.models.architecture import Architectures

K = sp.Symbol("K")


@pytest.mark.parametrize("weights", ["spherical", "binary"])
@pytest.mark.parametrize("ansatz", ["rs", "annealed", "high-t"])
def test_one_unit_is_the_perceptron(ansatz, weights):
    controls = {"alpha": 0.8, "flip": 0.1, "digits": 8} | ({} if ansatz == "high-t" else {"T": 0.5})
    unit = CommitteeMachine(1, 1, weights=weights, ansatz=ansatz).solve(**controls)
    perceptron = Perceptron(weights=weights, ansatz=ansatz).solve(**controls)
    for name in ("R", "eps_g", "entropy", "free_entropy"):
        assert float(unit[name]) == pytest.approx(float(perceptron[name]), rel=1e-7), name


@pytest.mark.parametrize("units", [Units(3), Units(2, output="parity"), Units(oo, "relu")], ids=str)
def test_at_the_nishimori_temperature_the_teacher_is_one_more_student(units):
    point = Network(units, tree=True).solve(alpha=4, T=1 / sp.log(9), flip=0.1, digits=7)
    assert float(point["R"]) > 0.3
    assert float(point["q"]) == pytest.approx(float(point["R"]), abs=2e-7)
    assert float(point["eps_t"]) == pytest.approx(0.1, abs=2e-7)


@pytest.mark.parametrize("controls", [{}, {"T": 0.5, "flip": 0.1}], ids=["exact", "noisy"])
def test_a_trees_series_with_its_size_open_is_that_of_three_units(controls):
    any_size, three = (
        TreeCommittee(K=size, **controls).series("eps_g", order=2).removeO() for size in (K, 3)
    )
    for alpha in (1, 2):
        ours, theirs = (
            float(e.subs({s: {"K": 3, "alpha": alpha}[s.name] for s in e.free_symbols}))
            for e in (any_size, three)
        )
        assert ours == pytest.approx(theirs, rel=1e-12)


def test_a_hot_soft_committee_tends_to_the_high_temperature_limit():
    limit = float(SoftCommittee(K=oo).solve(alpha=100, digits=9)["eps_g"])
    warm = SoftCommittee(K=oo, ansatz="rs")
    gaps = [float(warm.solve(alpha=100 * t, T=t, digits=9)["eps_g"]) / limit - 1 for t in (10, 100)]
    assert abs(gaps[1]) < 1e-3
    assert gaps[0] / gaps[1] == pytest.approx(10, rel=0.05)


def test_the_free_entropy_of_a_noisy_committee_to_second_order():
    """The formula of docs/papers.md, against solved points."""
    alpha, t, signal = 1e-3, float(sp.tanh(1)), 0.8
    f2, g2 = 3 / (4 * float(sp.pi)), 5 * (6 / 16) ** 2 / float(sp.pi)
    point = CommitteeMachine(K=3, Kp=5).solve(alpha=alpha, T=0.5, flip=0.1, digits=12)
    second = (float(point["free_entropy"]) + alpha * float(sp.log(1 + t))) / alpha**2
    assert second == pytest.approx(t**2 * g2 * (2 * signal**2 * f2 - t**2 * g2), rel=2e-3)


@pytest.mark.parametrize(
    ("changed", "selected"),
    [({"flip": 0.1}, 5), ({"T": 0.5}, 1), ({"T": 1 / sp.log(9), "flip": 0.1}, 3)],
)
def test_the_teachers_size_is_selected_at_the_nishimori_temperature(changed, selected):
    found = Architectures(K=3, K0=5, **changed).compare(alpha=2)
    assert (found.selected, found.best) == (selected, 1)


REFUSALS = {
    "give `overlap` to the teacher": lambda: Network(Units(3, overlap=0.2)),
    "give the teacher the same K": lambda: Network(Units(3), Units(5), tree=True),
    "There are theories of a tree": lambda: Network(Units(3, "relu")),
    "theories of infinitely many units": lambda: Network(Units(3, "relu"), tree=True),
    "use activation='sign'": lambda: Network(Units(2, "relu", "parity"), tree=True),
    "use ansatz='rs'": lambda: Network(Units(3), None, tree=True, ansatz="annealed"),
    "leave out `loss`": lambda: Network(Units(3), loss="hinge"),
    "2 to 3 classes": lambda: Network(Units(4, "linear", "largest")),
    "ansatz='high-t'": lambda: Network(Units(3, "erf", "linear")),
    "give K = Kp = oo": lambda: Network(Units(3), per="weight"),
    "its `series` is not": lambda: TreeCommittee(K=7).solve(alpha=1),
    "as in K=3": lambda: TreeCommittee(K=K).solve(alpha=1),
    "ask for 10 or fewer": lambda: TreeCommittee(K=3).solve(alpha=1, T=0.5, digits=20),
    "eps_g with order=1": lambda: TreeCommittee(K=3).series("eps_g", order=2, at=oo),
    "take a tree": lambda: Network(Units(2, output="parity")).solve(alpha=3, T=0.5),
}


@pytest.mark.parametrize("remedy", REFUSALS)
def test_a_refusal_names_a_remedy(remedy):
    with pytest.raises((InputError, PrecisionError, UnsupportedError), match=remedy):
        REFUSALS[remedy]()
