"""Convexity, symmetry, dominance and "none found" hold at the values that are in use."""

import numpy as np
import pytest
import sympy as sp
from checks import agrees, formula, number
from sympy import Abs, Heaviside, Rational, cos, cosh, exp, log, oo, sqrt

from replica import Average, Examples, Hamiltonian, NoSolutionError, Theory, UnsupportedError
from replica.models import MultiIndex, Perceptron, RandomFeatures, Spectrum, SpinGlass, Storage

a, c, t, x, y = sp.symbols("a c t x y")
PEAK = Rational(537, 100)


def found(transitions):
    return [(each.kind, float(each.value)) for each in transitions]


@pytest.fixture(scope="module")
def wavy():
    """Its loss has the curvature 1 - c cos(y - h)/2, and so is convex up to c = 2."""

    def loss(label, h):
        return (label - h) ** 2 / 2 + c * cos(label - h) / 2

    return Perceptron(weights="gaussian", teacher="linear", loss=loss, noise=1, decay=1, alpha=2)


def test_convexity_is_decided_when_an_open_control_gets_its_value(wavy):
    late = wavy.theory(c=c)
    assert agrees(late.solve(c=1, digits=6)["eps_g"], wavy.solve(c=1, digits=8)["eps_g"], 6)
    for call in (late.solve, late.theory):
        with pytest.raises(UnsupportedError, match="c = 3, since the loss .* not convex"):
            call(c=3)
    with pytest.raises(UnsupportedError, match="not convex"):
        wavy.transitions(c=(1, 3))


def test_a_curve_stops_where_its_loss_ceases_to_be_convex(wavy):
    with pytest.warns(UserWarning, match="not convex"):
        curve = wavy.curve(c=[0.5, 1, 1.5, 3], digits=4)
    assert [value for value, _ in curve.missing] == ["3"]


def test_a_symmetry_is_decided_when_an_open_control_gets_its_value():
    # The window is centred, and the label even, only at c = 3/11.
    model = MultiIndex(label=lambda z: sp.sign(Abs(z - (11 * c - 3) / 20) - 1))
    late = model.theory(c=c)
    assert all(point["q"] > 0 for point in late.solutions(c=1.5, alpha=0.5, digits=6))
    with pytest.raises(UnsupportedError, match="other symmetries"):
        late.solve(c="3/11", alpha=0.5)


def test_a_line_flags_a_capacity_that_is_unstable():
    # At a negative margin the symmetric capacity is unstable (Franz and Parisi 2016).
    line = Storage().line("capacity", "alpha")
    flags = [point.violated for point in line.curve(margin=[-1, -0.01, 0.01, 1]).points]
    assert flags == [("replicon",), ("replicon",), (), ()]
    (capacity,) = Storage(margin=1).transitions(alpha=(0.4, 0.6), digits=5)
    assert agrees(line.solve(margin=1, digits=5)["replicon"], capacity["replicon"], 5)


def test_a_line_ranks_its_state_among_the_others():
    # A state ends at each fold of the double well while the other is deeper.
    wells = Theory(
        -(x**4) / 4 + c * x**2 / 2 + a * x, [x], {a: (-oo, oo), c: (0, oo)}, extremum={x: "max"}
    )
    fold = wells.line("spinodal", "a")
    assert fold.solve(c=1, start={"a": 0.4, "x": -0.6}).status == "metastable"
    assert wells.line("first-order", "a").solve(c=1).status == "dominant"


def test_a_curve_has_the_dominant_state_at_each_of_its_points():
    well = Average(20 / cosh(3 * (x - 3) + t), t) * exp(-50 * (a - PEAK) ** 2)
    theory = Theory(-(x**2) / 2 + well, [x], [a], extremum={x: "max"})
    places, draws = np.linspace(-1, 5, 6001), np.linspace(-9, 9, 361)
    weights = np.exp(-(draws**2) / 2) * 0.05 / np.sqrt(2 * np.pi)
    depths = (20 / np.cosh(3 * (places[:, None] - 3) + draws)) @ weights * np.exp(-50 * 0.03**2)
    best = places[np.argmax(depths - places**2 / 2)]
    curve = theory.curve(a=[k / 10 for k in range(101)], digits=6)
    assert curve["x"][54] == pytest.approx(best, abs=0.002)


@pytest.mark.parametrize(("radius", "unknowns"), [("0.1", [x]), ("0.02", [x]), ("0.1", [x, y])])
def test_transitions_find_an_island_among_averages(radius, unknowns):
    # x² = radius² - (a - 5.37)² folds at 5.37 ± radius, and the average moves that by under 1e-4.
    cubic = -(x**3) / 3 + x * (Rational(radius) ** 2 - (a - PEAK) ** 2) - (unknowns[-1] - x) ** 2
    potential = cubic + Average(log(cosh(sum(unknowns) + t)), t) / 1000
    theory = Theory(potential, unknowns, [a], extremum=dict.fromkeys(unknowns, "max"))
    folds = theory.transitions(a=(5, 6), digits=6)
    assert not folds.notes
    assert [float(fold.a) for fold in folds] == pytest.approx(
        [5.37 - float(radius), 5.37 + float(radius)], abs=1e-4
    )


@pytest.mark.parametrize(("decades", "shift"), [(6, 0), (6, Rational(1, 3)), (12, Rational(1, 3))])
def test_two_folds_beside_a_cusp_are_found(decades, shift):
    slope = sp.S(10) ** -decades
    equation = (x - shift) ** 3 - slope * (x - shift) - (a - shift)
    folds = Theory(equations=[equation], order_parameters=[x], controls=[a]).transitions(
        a=(-1, 1), digits=25
    )
    reach = 2 * (slope / 3) ** Rational(3, 2)
    assert len(folds) == 2
    assert all(
        agrees(f.a, number(shift + s * reach), 25) for f, s in zip(folds, (-1, 1), strict=True)
    )


def test_the_jump_between_two_close_folds_is_found():
    theory = Theory(-(x**4) / 4 + x**2 / (2 * 10**6) + a * x, [x], [a], extremum={x: "max"})
    kinds = [kind for kind, _ in found(theory.transitions(a=(-1, 1.3)))]
    assert kinds == ["spinodal", "first-order", "spinodal"]


def test_the_reversed_wedge_has_the_capacity_one():
    # Here q = 0, and the entropy is (1 - alpha) ln 2 (Bex, Serneels and Van den Broeck 1995).
    model = Storage(weights="binary", loss=lambda label, h: Heaviside(-label * h * (h**2 - c**2)))
    ends = model.transitions(alpha=(0.5, 1.2), c=sqrt(2 * log(2)), digits=8)
    assert ("capacity", 1) in found(ends)


def test_the_glass_transition_of_hopfield_is_continuous():
    # q leaves 0 at T = 1 + √alpha (Amit, Gutfreund and Sompolinsky 1985).
    model = Storage(weights="binary", loss=lambda label, h: -(h**2) / 2)
    (onset,) = model.transitions(alpha=0.25, T=(1.1, 2), digits=8)
    assert onset.kind == "continuous" and agrees(onset.value, "1.5", 8)


def test_a_series_of_an_endless_spectrum_has_the_terms_that_its_order_claims():
    # Σ 1/(1 + κk²) = π/(2√κ) - 1/2, up to terms below every power, gives π²α/(8(α + 1/2)²).
    model = Perceptron(weights="gaussian", teacher="linear", inputs=Spectrum.power_law(2, oo))
    series = model.expand("eps_g", decay=0, at=oo, order=3)
    ratios = [sp.simplify(series.coefficient(k) / sp.pi**2) for k in (1, 2, 3)]
    assert ratios == [Rational(1, 8), Rational(-1, 8), Rational(3, 32)]


@pytest.mark.parametrize(
    ("f", "place"),
    [
        (sp.zeta(t + 13) ** 2, "-12"),
        (sp.besselj(0, t / 8) ** -2, "19.2386"),
        (sp.beta(t + 11, 2) ** 2, "-11"),
    ],
)
def test_the_pole_of_a_special_function_is_not_averaged_over(f, place):
    with pytest.raises(NoSolutionError, match=f"pole .*{place}"):
        formula(Average(a * f, t)).solve(a=1)


@pytest.mark.parametrize(
    ("model", "controls"),
    [
        (Storage(weights="binary", ansatz="1rsb"), {"alpha": 1, "T": 0.1}),
        (Storage(), {"alpha": 3}),
        (Storage(ansatz="1rsb"), {"alpha": 1}),
        (SpinGlass(), {"T": 2}),
        (SpinGlass(ansatz="1rsb"), {"T": 0}),
        (SpinGlass(p=3, spins="spherical", ansatz="1rsb"), {"T": 0.3, "field": 0.1}),
        (
            Perceptron(weights="gaussian", teacher="linear", inputs=RandomFeatures(sp.erf, 2)),
            {"alpha": 2, "decay": 1},
        ),
    ],
    ids=str,
)
def test_replicas_shows_the_theory_that_is_solved(model, controls):
    steps, point = model.replicas(controls), model.solve(controls, digits=8)
    name, sign = ("free_entropy", 1) if "free_entropy" in steps else ("energy", -1)
    slope = steps["entropic slope"] + controls.get("alpha", 1) * steps["energetic slope"]
    for shown in (steps[name], sign * slope):
        there = shown.xreplace({s: Rational(str(point[s.name])) for s in shown.free_symbols})
        assert agrees(there.evalf(8), point[name], 6)


@pytest.mark.parametrize("decades", [4, 5, 6])
def test_the_spinodals_of_a_magnet_in_a_shifted_field_flank_its_jump(decades):
    b, shift = 1 + sp.S(10) ** -decades, Rational(3, 10)
    free_entropy = log(cosh(b * x + a - shift)) - b * x**2 / 2
    theory = Theory(free_entropy, {x: (-1, 1)}, [a], extremum={x: "max"})
    reach = sqrt(b * (b - 1)) - sp.acosh(sqrt(b))
    ends = theory.transitions(a=(-1, 2))
    assert [end.kind for end in ends] == ["spinodal", "first-order", "spinodal"]
    assert all(agrees(e.a, number(shift + i * reach), 15) for i, e in enumerate(ends, -1))


def test_series_and_exported_code_keep_to_a_convex_loss():
    def loss(label, h):
        return (label - h) ** 2 / 2 + c * Abs(label - h)

    model = Perceptron(weights="gaussian", teacher="linear", loss=loss, alpha=2, decay=1, noise=1)
    with pytest.raises(UnsupportedError, match="not convex"):
        model.series("eps_g", control="c", at=0, side="below", order=1)
    with pytest.raises(UnsupportedError, match="give c a value"):
        model.export()


def test_exported_code_keeps_the_tail_of_one_minus_a_probability():
    model = Perceptron(
        weights="gaussian",
        teacher=lambda z: (1 + sp.erf(z)) / 2,
        loss="bayes",
        inputs=Spectrum(["1/2", 2]),
    )
    exec(model.export("numpy"), module := {})
    exported, point = module["solve"](alpha=3), model.solve(alpha=3, digits=8)
    assert all(exported[n] == pytest.approx(float(point[n]), 1e-6) for n in ("q", "loss_g"))


def test_a_jump_to_an_invalid_state_is_flagged():
    model = Storage(loss=lambda y, h: Heaviside(-y * h * (h - 1) * (h + 1)))
    (jump,) = model.transitions(alpha=(6.4, 6.7), digits=4)
    assert (jump.kind, jump.caveat) == ("first-order", "not valid: replicon < 0")


def test_an_interval_without_any_branch_is_not_said_to_hold_no_transition():
    examples = Examples(a, "square", "linear", teacher_weights="binary")
    box = Hamiltonian(examples, x, weights=sp.Interval(-1, 1))
    with pytest.warns(UserWarning, match="INCOMPLETE: No solution was found to follow"):
        box.transitions(a=(0.2, 0.9), digits=4)
