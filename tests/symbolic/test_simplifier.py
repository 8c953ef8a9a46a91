"""Formulas print as a paper would have them, and keep their values."""

import pytest
import sympy as sp

from replica import Average, H
from replica.models import CommitteeMachine, OnlineLearning, Perceptron, Storage
from replica.symbolic.display import averages, forms, simplifier
from replica.symbolic.display.printers import latex, plain
from replica.symbolic.display.sampling import agree
from replica.symbolic.display.simplifier import simplified
from replica.symbolic.equations import in_lines
from replica.symbolic.switch import Switch

T, flip, noise, decay, t, x, y = sp.symbols("T flip noise decay t x y")


def shown(expr):
    return plain(simplified([expr]).exprs[0])


def test_exponentials_of_the_temperature_become_a_named_tanh():
    assert str(Perceptron(T=T, flip=flip).expand("eps_g", order=2)).splitlines() == [
        "ε_g = 1/2 − 2 τ (1 − 2 flip) α/π² + 4 τ³ (1 − 2 flip) (π − 2 τ²) α²/π⁴ + O(α³)",
        "where τ = tanh(1/(2 T))",
    ]


def test_the_roots_of_the_hebb_rule_are_gathered():
    law = Perceptron(loss="hebb").expand("eps_g", at=sp.oo, order=sp.S.Half)
    assert str(law).startswith("ε_g = 1/√(2 π α) + O(")
    assert r"\frac{1}{\sqrt{2 \pi {\alpha}}}" in law.latex()


def test_the_terms_of_ridge_regression_share_one_denominator():
    ridge = Perceptron(teacher="linear", weights="gaussian", loss="square")
    law = ridge.expand("eps_g", at=sp.oo, order=2, noise=noise, decay=decay)
    assert "+ (noise + decay² − 2 decay noise)/(2 α²) +" in str(law)


def test_the_replicas_of_a_committee_name_their_sum_once():
    steps = CommitteeMachine().replicas()
    text = str(steps)
    assert "β" not in text
    assert text.count("1 + C (K′ − 1) − D K′") == 1 and "A = 1 + C (K′ − 1) − D K′" in text
    assert "entropic slope = ½ ln(A) + B/(2 A) + ½ (K′ − 1) ln(1 − C)" in text
    assert max(map(len, text.splitlines())) <= 100
    assert r"\frac{1}{2} \ln" in steps.latex() and r"\\ & \quad" in steps.latex()


def test_two_signs_cancel():
    assert "= 2 α √q (1 − exp(−1/T)) [∫Dt" in str(Perceptron(T=T).equations)


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (sp.sqrt(2 / sp.pi) * x, "√(2/π) x"),
        (sp.sqrt(6) / 2, "√6/2"),
        (sp.exp(x) + sp.exp(-x), "2 cosh(x)"),
        ((sp.exp(4 * x) - 1) / (sp.exp(4 * x) + 1), "tanh(2 x)"),
        (sp.sqrt(1 - x) * sp.sqrt(1 + x), "√(1 − x²)"),
        (x**3 + 3 * x**2 * y + 3 * x * y**2 + y**3, "(x + y)³"),
        (Average(-y * sp.log(2 + sp.tanh(t)), t), "−y [∫Dt ln(2 + tanh(t))]"),
        (Average(sp.cosh(x) * sp.exp(x * t), t), "exp(x²/2) cosh(x)"),
        (Average(t * sp.log(sp.cosh(x * t + y)), t), "x [∫Dt tanh(y + t x)]"),
        (Average(t * H(x * t), t), "−x/(√(2 π) √(1 + x²))"),
        (sp.log(1 + Average(sp.cosh(x * t) ** y - 1, t)), "ln([∫Dt cosh(t x)^y])"),
        (sp.sqrt(x / (1 - x)) * sp.sqrt(1 - x), "√x"),
        (sp.log(1 / sp.sqrt(1 + x)), "−½ ln(1 + x)"),
    ],
)
def test_forms(expr, text):
    assert shown(expr) == text


def test_averages_merge_by_parts():
    field = sp.tanh(x * t + y)
    assert shown(Average(t * field, t) + x * Average(field**2, t)) == "x"
    assert shown(Average(t * field, t) - x * Average(field**2, t)).count("∫") == 1


def test_a_step_is_not_integrated_by_parts():
    mean = Average(t * Switch(t - x, y, 0), t)
    assert simplified([mean]).exprs[0].has(Switch)


def test_a_wrong_integration_is_dropped(monkeypatch):
    monkeypatch.setattr(averages, "integrated", lambda _: [sp.exp(x**2)])
    assert "∫" in shown(Average(sp.exp(x * t), t))


def test_equal_sums_get_one_name():
    total = 1 + x * (y - 1) - T * y + flip * noise
    forms_of_it = [total, sp.expand(total), -sp.expand(total)] * 2
    names = simplified([sp.erf(form) + k for k, form in enumerate(forms_of_it)] + [1 / total])
    assert sum(meaning.has(flip) for meaning in names.definitions.values()) == 1


def test_what_both_sides_share_is_cancelled():
    assert in_lines([(-x / y, -T * (1 + x))]) == "x/y = T (1 + x)"
    assert in_lines([(8 * x / y, 8 * T)]) == "x/y = T"
    assert in_lines([(x, -T - y)]) == "x = −T − y"


def test_a_flow_prints_its_derivatives_as_fractions():
    flow = OnlineLearning(rule=lambda y, h: y).equations
    assert str(flow).startswith("dR/dα = √(2/π)") and r"\frac{d{R}}{d{\alpha}}" in flow.latex()


def test_zero_temperature_is_a_limit_in_the_action():
    hard = str(Perceptron().replicas())
    assert "Π_(a=1..n) Heaviside(y h(a))" in hard and "T" not in hard
    cold = Perceptron(weights="gaussian", loss="square", decay=1).replicas()
    assert "− β [Σ_(a=1..n) Q(a, a)]/2" in " ".join(str(cold).split())
    assert str(cold).endswith("β = 1/T → ∞") and str(cold).count("T") == 1


def test_nothing_is_simplified_until_it_is_shown(monkeypatch):
    monkeypatch.setattr(simplifier, "_Search", lambda: 1 / 0)
    model = Perceptron()
    model.solve(alpha=1, digits=4)
    for unshown in model.expand("eps_g", order=1), model.equations, model.replicas():
        with pytest.raises(ZeroDivisionError):
            str(unshown)


def test_no_minus_follows_an_integral_sign():
    for body in -sp.Abs(t + x), -sp.Abs(t + x) - sp.sign(t), -sp.Abs(t + x) * (y - 1):
        (best,) = simplified([Average(body, t)]).exprs
        assert "∫Dt −" not in plain(best).replace("(", "") and r"\, -" not in latex(best)


def test_a_rewriting_that_changes_the_value_is_dropped(monkeypatch):
    monkeypatch.setattr(forms, "factored", lambda _: x)
    assert shown(1 + x + x**2 + y**3) == "1 + x + x² + y³"
    assert not agree(x, x * (1 + sp.Rational(1, 10**8)))


def test_a_long_formula_is_not_factored(monkeypatch):
    monkeypatch.setattr(sp, "factor", lambda _: pytest.fail("factored"))
    long = sp.expand((1 + x + y + T) ** 9)
    assert simplified([long]).exprs == [long]


def unfolded(expr, definitions):
    """The formula with each name replaced by what it stands for."""
    for _ in definitions:
        for name, meaning in definitions.items():
            if name.args:
                expr = expr.replace(name.func, sp.Lambda(name.args, meaning))
            else:
                expr = expr.xreplace({name: meaning})
    return expr


@pytest.mark.parametrize(
    "model", [Perceptron(T=T, flip=flip), Perceptron(weights="binary", T=T), Storage(T=T)], ids=repr
)
def test_what_is_shown_has_the_value_of_its_source(model):
    sides = [model.free_entropy, *(side for equation in model.equations for side in equation.args)]
    names = simplified(sides)
    symbols = sorted(sp.Tuple(*sides).free_symbols, key=str)
    values = [0.6 if symbol.name == "q" else 0.3 + 0.03 * k for k, symbol in enumerate(symbols)]
    for source, best in zip(sides, names.exprs, strict=True):
        pair = source, unfolded(best, names.definitions)
        old, new = (sp.lambdify(symbols, expr, "numpy")(*values) for expr in pair)
        assert new == pytest.approx(old, rel=1e-7)
