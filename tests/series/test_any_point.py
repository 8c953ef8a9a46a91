"""Series about transitions, through layers and along lines, against closed forms and solves."""

import pytest
import sympy as sp
from checks import agrees, formula, mp, number
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational, cosh, exp, log, oo, pi, sqrt, tanh

from replica import (
    Average,
    H,
    Hamiltonian,
    InputError,
    Mean,
    NoSolutionError,
    Theory,
    UnsupportedError,
    load,
)
from replica.models import (
    CommitteeMachine,
    MultiIndex,
    Perceptron,
    SpinGlass,
    Storage,
    TreeCommittee,
)

a, alpha, beta, h, m, margin, q, t, T, x, y = sp.symbols("a alpha beta h m margin q t T x y")
POSITIVE, REAL = (0, oo), (-oo, oo)
FIELD = (sqrt(q) * t + h) / T

MAGNET = Theory(
    log(2 * cosh(beta * (m + h))) - beta * m**2 / 2,
    {m: (-1, 1)},
    {beta: POSITIVE, h: REAL},
    extremum={m: "max"},
)
GLASS = Theory(
    (1 - q) ** 2 / (4 * T**2) + Average(log(2 * cosh(FIELD)), t),
    {q: (0, 1)},
    {T: POSITIVE, h: REAL},
    extremum={q: "min"},
    conditions={"replicon": 1 - Average(cosh(FIELD) ** -4, t) / T**2},
)


def has_terms(found, expected, digits=20):
    """Whether these are all its terms, by exponent."""
    exponents = {Rational(power) for power in found.terms}
    assert exponents == set(map(Rational, expected)), found
    return all(agrees(number(found.coefficient(k)), number(c), digits) for k, c in expected.items())


def test_a_pitchfork():
    found = MAGNET.expand("m", order="5/2", at=1, side="above", h=0)
    root = sqrt(3)
    assert has_terms(found, {"1/2": root, "3/2": -9 * root / 10, "5/2": 1269 * root / 1400})
    assert found.expr.removeO().subs(beta, 2) == root * (1 - Rational(9, 10) + Rational(1269, 1400))


def test_the_critical_isotherm():
    found = MAGNET.expand("m", order=1, control="h", beta=1)
    assert has_terms(found, {"1/3": sp.cbrt(3), 1: -Rational(3, 5)})


def test_the_spin_glass_at_both_ends():
    onset = GLASS.expand("q", order=4, at=1, side="below", h=0)
    assert has_terms(onset, {1: 1, 2: Rational(1, 3), 3: -Rational(7, 9), 4: Rational(563, 270)})
    cubic = sqrt(2) * (pi ** Rational(3, 2) / 24 - 5 / (4 * pi ** Rational(3, 2)))
    cold = GLASS.expand("q", order=3, h=0)
    assert has_terms(cold, {0: 1, 1: -sqrt(2 / pi), 2: -1 / pi, 3: cubic})
    assert not cold.definitions


def test_the_approach_to_a_capacity():
    found = Storage().expand("q", order=1.5, at=2, side="below", digits=15)
    assert has_terms(found, {0: 1, 1: -0.25, "3/2": sp.Float("-0.1147665140745198", 20)}, 15)


def test_a_side_is_needed_only_where_the_two_differ():
    with pytest.raises(InputError, match="side='above'"):
        MAGNET.series("m", at=1, h=0)
    assert has_terms(formula(sqrt(1 - a)).expand("v", at=1, order=1), {"1/2": 1})
    both = (formula(1 / a).series("v", at=2, side=side).removeO() for side in (None, "below"))
    assert sp.expand(next(both) - next(both)) == 0
    with pytest.raises(InputError, match="from below"):
        formula(a).series("v", side="below")


def test_a_control_called_side_keeps_its_meaning():
    theory = Theory(observables={"v": exp(a * sp.Symbol("side"))}, controls=[a, sp.Symbol("side")])
    assert theory.expand("v", order=1, side=3).coefficient(1) == 3


@pytest.mark.long
@given(st.integers(1, 4), st.integers(-3, 3), st.integers(1, 3))
def test_a_fold_in_rotated_coordinates(p, r, shift):
    # Lambert's function at its branch point, with a second unknown that follows the first.
    u, v = (p * x + r * y), (y - shift)
    equations = [u - a * exp(u) + (v - u**2), 2 * (u - a * exp(u)) - (v - u**2)]
    theory = Theory(
        equations=equations,
        order_parameters={y: (shift, shift + 1), x: (-r * y / p, (1 - r * y) / p)},
        controls={a: POSITIVE},
        observables={"u": u},
    )
    found = theory.expand("u", order=1, at=exp(-1))
    assert has_terms(found, {0: 1, "1/2": -sqrt(2 * sp.E), 1: 2 * sp.E / 3})


def test_a_pitchfork_in_rotated_coordinates():
    u, v = (3 * x + 4 * y) / 5 - 1, (4 * x - 3 * y) / 5
    entropy = (a - 2) * u**2 / 2 - u**4 / 4 - (v - u**2) ** 2
    theory = Theory(entropy, [x, y], [a], {"size": u**2, "v": v}, extremum={x: "max", y: "max"})
    assert has_terms(theory.expand("size", order=2, at=2, side="above"), {1: 1})


def test_a_spinodal_whose_place_is_transcendental():
    (end,) = MAGNET.transitions(beta=(1, 3), h=0.1, digits=8)
    found = MAGNET.expand("m", order=1, at=end)
    place = found.centre.point.evalf(30)
    assert agrees(number(place), end.value, 8)
    near = MAGNET.solutions(beta=place + sp.Float("1e-10", 30), h=0.1, digits=20)
    (metastable,) = (point for point in near if point.status == "metastable")
    total = sum(number(c) * mp.mpf("1e-10") ** float(k) for k, c in found.terms.items())
    assert agrees(total, metastable["m"], 14)
    with pytest.raises(InputError, match="no spinodal"):
        MAGNET.series("m", at=end, h=0.2)


def test_a_regular_point_has_the_slopes_of_the_curve():
    found, step = Perceptron().expand("eps_g", at=1, digits=12), Rational(1, 10**8)
    values = (Perceptron().solve(alpha=1 + k * step, digits=32)["eps_g"] for k in (-1, 0, 1))
    before, here, after = (mp.mpf(str(value)) for value in values)
    slopes = {0: here, 1: (after - before) * 10**8 / 2, 2: (after + before - 2 * here) * 10**16 / 2}
    assert has_terms(found, {k: sp.Float(str(c), 30) for k, c in slopes.items()}, 12)


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "law"),
    [
        (Perceptron(T=1), "1.36869240578746768"),
        (Perceptron(T=0.5, flip=0.1), "1.33457668903291029"),
    ],
)
def test_transcendental_laws(model, law):
    assert agrees(model.expand("eps_g", order=1, at=oo, digits=15).coefficient(1), law, 15)


def test_symbolic_controls_pass_through():
    annealed = Perceptron(ansatz="annealed", T=T).series("eps_g", order=1, at=oo).removeO()
    assert sp.simplify(annealed - 1 / ((1 - exp(-1 / T)) * alpha)) == 0
    law = Perceptron(T=T).expand("eps_g", order=1, at=oo).coefficient(1)
    assert law.free_symbols == {T}
    assert agrees(law.subs(T, 1).evalf(12), "1.36869240578746768", 12)


@pytest.mark.parametrize(
    ("f", "order", "terms"),
    [
        (Average(a / (a + t**2), t), 1, {"1/2": sqrt(pi / 2), 1: -1}),
        (Average(log(t**2 + a), t), "1/2", {0: -sp.EulerGamma - log(2), "1/2": sqrt(2 * pi)}),
        (Average(exp(-a / t**2), t), 1, {0: 1, "1/2": -sqrt(2), 1: 1}),
        (Average(1 / cosh(t / a), t), 3, {1: sqrt(pi / 2), 3: -sqrt(2 * pi**5) / 16}),
        (Average(sp.Max(0, 1 - abs(t) / a), t), 3, {1: 1 / sqrt(2 * pi), 3: -1 / sqrt(288 * pi)}),
        (
            sp.Integral(sqrt(x) / (1 + exp((x - 1) / a)), (x, 0, oo)),
            2,
            {0: Rational(2, 3), 2: pi**2 / 12},
        ),
    ],
    ids=["peak", "logarithm", "gap", "sech", "three kinks", "Sommerfeld"],
)
def test_layers(f, order, terms):
    assert has_terms(formula(f).expand("v", order=order), terms, 15)


def test_two_scales_leave_a_logarithm():
    # It is exp(a) E₁(a).
    found = formula(sp.Integral(exp(-a * x) / (1 + x), (x, 0, oo))).series("v", order=1).removeO()
    assert sp.expand(found - a + (1 + a) * (sp.EulerGamma + log(a))) == 0


@pytest.mark.parametrize(
    ("model", "order", "at", "omitted"),
    [
        (Perceptron(weights="gaussian", loss="square", decay=0), 2, oo, 2.5),
        (Perceptron(weights="gaussian", loss="hinge", decay=0), 1, oo, 2),
        (TreeCommittee(K=oo), 1, oo, 2),
        (CommitteeMachine(K=oo, Kp=oo), 1, oo, 2),
        (Perceptron(weights="gaussian", loss="logistic", decay=1), 2, 0, 2.5),
        (TreeCommittee(K=3), 2, 0, 3),
    ],
    ids=["least squares", "largest margin", "wide tree", "wide committee", "logistic", "tree"],
)
def test_learning_curves_against_a_solve(model, order, at, omitted):
    series, small = (
        model.series("eps_g", order=order, at=at, digits=14).removeO(),
        Rational(1, 1000),
    )
    value = 1 / small if at else small
    gap = mp.mpf(str(model.solve(alpha=value, digits=12)["eps_g"])) - number(
        series.subs(alpha, value)
    )
    assert abs(gap) < 5 * float(small) ** omitted


def test_large_committees():
    found = CommitteeMachine().expand("eps_g", order=1)
    large = found.expand("K", order=2).expand("Kp", order=1)
    K, Kp = sorted(large.coefficient(1).free_symbols, key=str)
    # Stirling's formula for the central binomial.
    expected = -8 / pi**4 * (1 + 1 / (2 * K) + 1 / (8 * K**2)) * (1 + 1 / (2 * Kp))
    assert sp.expand(large.coefficient(1) - expected) == 0


def test_gardners_capacity():
    line = Storage().line("capacity", "alpha")
    (equation,) = line.equations
    mean = (1 + margin**2) * H(-margin) + margin * exp(-(margin**2) / 2) / sqrt(2 * pi)
    assert agrees(number((equation.rhs / equation.lhs / mean).subs({alpha: 1, margin: -2})), 1, 30)
    assert agrees(line.solve(margin=1, digits=25)["alpha"], "0.5195722296049379694876560", 25)
    assert line.solve()["alpha"] == 2
    terms = {0: 2, 1: -4 * sqrt(2 / pi), 2: 16 / pi - 2}
    assert has_terms(line.expand("alpha", control="margin"), terms)


def test_the_line_of_de_almeida_and_thouless():
    assert has_terms(
        GLASS.line("rsb", "h").expand("h", order=1.5, at=1), {"3/2": sqrt(4 / sp.S(3))}
    )
    slope = -sp.cbrt(Rational(3, 4))
    assert has_terms(GLASS.line("rsb", "T").expand("T", order=1), {0: 1, "2/3": slope})


def test_the_lines_of_a_magnet():
    size = sqrt(sp.S.Half)
    spinodal = MAGNET.line("spinodal", "h").solutions(beta=2)
    assert all(
        agrees(str(p["h"]).lstrip("-"), number(size - sp.atanh(size) / 2), 15) for p in spinodal
    )
    assert MAGNET.line("continuous", "beta", h=0).solve()["beta"] == 1
    jump = MAGNET.line("first-order", "h").solve(beta=2)
    assert jump["h"] == 0 and agrees(
        jump["m_other"], mp.findroot(lambda s: mp.tanh(2 * s) - s, 1), 15
    )


def test_a_line_that_is_not_there():
    with pytest.raises(InputError, match="kind of transition"):
        MAGNET.line("rsb", "beta")
    with pytest.raises(NoSolutionError, match="No capacity transition"):
        MAGNET.line("capacity", "beta", h=0)


def test_what_is_no_power_series_is_refused():
    theory = Theory(equations=[x * log(x) - 1 / a], order_parameters={x: (1, oo)}, controls=[a])
    with pytest.raises(UnsupportedError, match="No expansion"):
        theory.series("x")
    assert formula(tanh(1 / a)).series("v").removeO() == 1


def test_coexistence_near_the_critical_point_of_van_der_waals():
    v, p = sp.symbols("v p")
    entropy = 8 * T * log(3 * v - 1) / 3 + 3 / v - p * v
    fluid = Theory(
        entropy, {v: (Rational(1, 3), oo)}, {T: POSITIVE, p: POSITIVE}, extremum={v: "max"}
    )
    found = fluid.line("first-order", "p").expand("p", at=1, side="below")
    assert has_terms(found, {0: 1, 1: -4, 2: Rational(24, 5)})


def test_a_centre_whose_relation_is_hidden():
    # The transverse-field magnet orders where tanh(Γ/T) = Γ, here with Γ = 4/5.
    entropy = log(cosh(sqrt(m**2 + Rational(16, 25)) / T)) - m**2 / (2 * T)
    magnet = Theory(entropy, {m: (-1, 1)}, {T: POSITIVE}, extremum={m: "max"})
    found = magnet.expand("m", order="1/2", at=4 / (5 * log(3)), side="below")
    assert has_terms(found, {"1/2": 6 * log(3) * sqrt(2 / (100 - 45 * log(3)))})


def test_the_three_transitions_of_the_potts_model():
    shares = [(1 + 2 * m) / 3, (1 - m) / 3, (1 - m) / 3]
    entropy = beta * m**2 / 3 - sum(share * log(share) for share in shares)
    potts = Theory(entropy, {m: (0, 1)}, {beta: POSITIVE}, extremum={m: "max"})
    first, jump, last = potts.transitions(beta=(2, 3.5))
    assert potts.expand("m", order="1/2", at=first).coefficient("1/2").evalf() > 0
    found = potts.expand("m", order=1, at=jump, side="above")
    assert found.centre.point == 4 * log(2)
    assert has_terms(found, {0: sp.S.Half, 1: 1 / (6 - 8 * log(2))})
    assert has_terms(potts.expand("free_entropy", order=1, at=last), {0: log(3)})


def test_special_functions_at_their_singular_points():
    bose = {0: sp.zeta(Rational(3, 2)), "1/2": -2 * sqrt(pi)}
    assert has_terms(
        formula(sp.polylog(Rational(3, 2), exp(-a))).expand("v", order="1/2"), bose, 12
    )
    gas = sp.Integral(2 * sqrt(x / pi) / (exp(x + a) - 1), (x, 0, oo))
    assert has_terms(formula(gas).expand("v", order="1/2"), bose, 12)
    ratio = formula(sp.besseli(1, a) / sp.besseli(0, a)).expand("v", at=oo)
    assert has_terms(ratio, {0: 1, 1: -sp.S.Half, 2: -Rational(1, 8)})


def test_the_median_has_a_closed_law():
    median = Perceptron(weights="gaussian", teacher="linear", loss=lambda y, h: abs(y - h))
    assert median.expand("eps_g", order=1, at=oo, noise=1, decay=1).coefficient(1) == pi / 4


@pytest.mark.long
def test_a_capacity_with_a_margin_has_logarithms_further_on():
    (capacity,) = Storage(margin=1).transitions(alpha=(0.4, 0.6))
    found = Storage(margin=1).expand("q", order=1, at=capacity, side="below")
    near = Storage(margin=1).solve(
        alpha=found.centre.point.evalf(40) - Rational(1, 10**8), digits=16
    )
    assert agrees((mp.mpf(str(near["q"])) - 1) * 10**8, number(found.coefficient(1)), 3)


@pytest.mark.long
def test_a_layer_inside_a_minimizer():
    model = Perceptron(weights="gaussian", loss="logistic", decay=1)
    law = model.expand("eps_g", order="2/3", at=oo, digits=6).coefficient("2/3")
    assert agrees(model.solve(alpha=10**12, digits=6)["eps_g"] * 10**8, law, 3)


@pytest.mark.parametrize(
    ("f", "at", "remainder"),
    [
        (exp(a), 0, a**2),
        (exp(a) + a**2 * log(a), 0, a**2 * log(a)),
        (a * log(a) + a**2 * log(a) ** 2, 0, a**2 * log(a) ** 2),
        (1 / a + log(a) / a**2, oo, log(a) / a**2),
    ],
)
def test_a_remainder_shows_its_logarithm(f, at, remainder, tmp_path):
    found = formula(f).expand("v", order=1, at=at)
    assert found.expr.getO() == sp.Order(remainder, (a, at))
    found.to_json(tmp_path / "series.json")
    loaded = load(tmp_path / "series.json")
    assert ("ln" in repr(loaded).partition("O(")[2]) == remainder.has(log)


@pytest.mark.long
def test_one_step_of_breaking_about_its_onset():
    # With τ = 1 - T, the free energy to fourth order in q gives q₁ = τ, q₀ = τ/3 and m = 4τ/3.
    glass = SpinGlass(ansatz="1rsb")
    for name, slope in {"q_1": 1, "m": Rational(4, 3)}.items():
        assert has_terms(glass.expand(name, order=1, at=1, control="T", side="below"), {1: slope})


def test_one_step_of_a_spherical_glass_about_its_onset():
    # For ξ = q²/2 + c·q³, the two equations of one step give q₁ = τ/(1 - 3c) at leading order.
    glass = SpinGlass(ansatz="1rsb", spins="spherical", xi=lambda q: q**2 / 2 + q**3 / 10)
    (onset,) = glass.transitions(T=(0.8, 1.2))
    assert has_terms(glass.expand("q_1", order=1, at=onset, side="below"), {1: Rational(10, 7)})


def test_two_fields_at_small_alpha():
    # Labels that tell both signs are two perceptrons, each wrong with the chance 1/2 - 2α/π².
    apart = MultiIndex(label=lambda u, v: sp.sign(u) + 2 * sp.sign(v))
    assert has_terms(apart.expand("eps_g", order=1), {0: Rational(3, 4), 1: -2 / pi**2})


@pytest.mark.long
def test_two_fields_whose_difference_is_not_learned():
    votes = MultiIndex(label=lambda u, v: sp.sign(u) + sp.sign(v))
    found = votes.expand("eps_g", order=1)
    # Two independent labels of the chances 1/4, 1/2 and 1/4 differ with the chance 5/8.
    assert found.coefficient(0) == Rational(5, 8)
    slope = (float(votes.solve(alpha=1e-3, digits=8)["eps_g"]) - 5 / 8) * 1e3
    assert slope == pytest.approx(float(found.coefficient(1)), rel=2e-3)


def test_a_first_order_line_of_a_hamiltonian_has_one_solution():
    # The model of Blume and Capel: the paramagnet and the ferromagnet have equal free energies.
    magnet = Hamiltonian(-(Mean(x) ** 2) / 2 + a * Mean(x**2), x, weights=sp.FiniteSet(-1, 0, 1))
    point = magnet.line("first-order", "a", T=0.2).solve(digits=12)

    def conditions(D, M):
        weight = 2 * mp.exp(-5 * D)
        z = 1 + weight * mp.cosh(5 * M)
        return weight * mp.sinh(5 * M) / z - M, mp.log(z / (1 + weight)) - 5 * M**2 / 2

    assert agrees(point["a"], mp.findroot(conditions, (0.49, 0.87))[0], 12)
