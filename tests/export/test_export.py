"""Exported modules and `lambdify`, against the solver and against closed forms."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy as sp
from checks import run

from replica import Average, H, InputError, Theory, UnsupportedError
from replica.models import CommitteeMachine, Perceptron, Storage
from replica.symbolic.average import Area

a, b, m, t, z = sp.symbols("a b m t z")


def module(model, library="numpy"):
    namespace = {}
    exec(model.export(library), namespace)
    return namespace


@pytest.mark.parametrize(
    ("model", "library", "controls"),
    [
        (Perceptron(), "numpy", {"alpha": 50}),
        (Perceptron(), "mpmath", {"alpha": 2}),
        (Perceptron(weights="binary"), "numpy", {"alpha": 0.8}),
        (Perceptron(weights="gaussian", loss="logistic"), "numpy", {"alpha": 2, "decay": 0.1}),
        (Perceptron(weights="gaussian", loss="hinge", decay=0.5), "numpy", {"alpha": 4}),
        (Storage(margin=0.5), "numpy", {"alpha": 0.3, "margin": 1}),
    ],
)
def test_a_module_agrees_with_the_solver(model, library, controls):
    exported, point = module(model, library), model.solve(controls, digits=11)
    found = exported["solve"](**controls)
    assert {n: float(v) for n, v in found.items()} == pytest.approx(
        {name: float(point[name]) for name in found}, rel=1e-9, abs=1e-12
    )
    assert max(map(abs, exported["residuals"](**found, **controls))) < 1e-9
    assert (
        max(map(abs, exported["residuals"](found | {"q": found["q"] * 0.999}, **controls))) > 1e-5
    )


def test_an_equation_whose_terms_cancel_is_solved():
    # That of the bias: its two sides vanish at the solution.
    model = Perceptron(
        weights="gaussian",
        loss="logistic",
        teacher=lambda z: sp.Heaviside(z - 0.7),
        bias=True,
        decay=0.1,
    )
    assert module(model)["solve"](alpha=2)["eps_g"] == pytest.approx(0.157133, abs=1e-6)


@pytest.mark.parametrize("library", ["numpy", "mpmath"])
def test_a_module_finds_a_narrow_peak(library):
    peak = Average(sp.exp(-a * (t - 1) ** 2), t)
    theory = Theory(equations=[m - peak], order_parameters={m: (0, 1)}, controls={a: (0, sp.oo)})
    found = module(theory, library)["solve"](a=10**4)["m"]
    assert float(found) == pytest.approx(np.exp(-1e4 / 20001) / np.sqrt(20001), rel=1e-11)


@pytest.mark.parametrize("library", ["numpy", "mpmath"])
@pytest.mark.parametrize(
    ("mean", "value", "closed"),
    [
        (Average(sp.exp(-a * (t - 1.25) ** 2), t), 1e12, np.exp(-(1.25**2) / 2) / np.sqrt(2e12)),
        (Average(sp.exp(a * t), t), 15, np.exp(112.5)),
        (Average(sp.cos(a * t) ** 2, t), 40, 0.5),
        (Area(sp.exp(-((t - a) ** 2)), t, -sp.oo, sp.oo), 3000, np.sqrt(np.pi)),
        (Area(sp.exp(-a * t) / sp.sqrt(t), t, 0, sp.oo), 1, np.sqrt(np.pi)),
        (Area((1 + t) ** -a, t, 0, sp.oo), 1.5, 2),
    ],
)
def test_code_refines_an_average_until_it_converges(mean, value, closed, library):
    assert float(sp.lambdify(a, mean, library)(value)) == pytest.approx(closed, rel=1e-9)


@pytest.mark.parametrize("library", ["numpy", "mpmath"])
@pytest.mark.parametrize("mean", [Average(sp.exp(a * t**2), t), Average(a / t**2, t)])
def test_code_refuses_an_average_that_diverges(mean, library):
    with pytest.raises(RuntimeError, match="does not converge"):
        sp.lambdify(a, mean, library)(0.6)


def test_it_stands_alone(tmp_path):
    status, source, _ = run("equations perceptron --export numpy")
    assert status == 0 and "NOT CHECKED" in source
    (tmp_path / "alone.py").write_text(source, encoding="utf-8")
    code = (
        "import sys, alone; print(alone.solve(alpha=1)['q'], {'replica', 'sympy'} & {*sys.modules})"
    )
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert out.startswith("0.486263637016") and out.strip().endswith("set()")


def test_the_mpmath_module_has_the_callers_digits():
    magnet = Theory(
        equations=[m - sp.tanh(b * m)], order_parameters={m: (0, 1)}, controls={b: (1, 9)}
    )
    with mpmath.workdps(40):
        found = module(magnet, "mpmath")["solve"](b=2)["m"]
        assert abs(found - mpmath.tanh(2 * found)) < 1e-38 < found


def test_names_stay_text():
    odd, keyword = sp.Symbol('x"); raise SystemExit #\n'), sp.Symbol("lambda")
    theory = Theory(equations=[odd**3 + odd - keyword], order_parameters=[odd], controls=[keyword])
    assert module(theory)["solve"](**{"lambda": 10})[odd.name] == pytest.approx(2)


def test_refusals():
    with pytest.raises(InputError, match="numpy"):
        Perceptron().export("fortran")
    with pytest.raises(UnsupportedError, match="only replica"):
        CommitteeMachine(K=3, Kp=3).export()
    with pytest.raises(TypeError, match="no control"):
        module(Storage())["solve"](alpha=1, beta=2)
    with pytest.raises(RuntimeError, match="lost"):
        module(Storage())["solve"](alpha=3)


@pytest.mark.parametrize("library", ["numpy", "scipy", "mpmath", "math"])
@pytest.mark.parametrize(
    "mean",
    [Average(H(a * t + 1), t), Average(sp.Max(0, a * t - 1) ** 2, t), Average(sp.exp(t / a), t)],
)
def test_lambdify(mean, library):
    for value in (0.5, 300):
        closed = mean.subs(a, sp.Rational(value)).doit().evalf(20)
        assert float(sp.lambdify(a, mean, library)(value)) == pytest.approx(
            float(closed), rel=1e-11
        )


def test_lambdify_nests_and_broadcasts():
    values = np.array([[0.5, 1.0], [2.0, 8.0]])
    nested = sp.lambdify(a, Average(Average(H(a * z + t), z) ** 2, t))
    # The chance that two correlated Gaussians are both positive.
    assert nested(values) == pytest.approx(0.25 + np.arcsin(1 / (2 + values**2)) / (2 * np.pi))


def test_the_best_of_the_branches_is_taken():
    magnet = Theory(
        sp.log(sp.cosh(m / b)) - m**2 / (2 * b), {m: (-1, 1)}, {b: (0, sp.oo)}, extremum={m: "max"}
    )
    solve = module(magnet)["solve"]
    assert abs(solve(b=0.9)["m"]) == pytest.approx(0.525429512658) and solve(b=2)["m"] == 0
