"""Section 2.3: from the moments of Z to its logarithm, and where replica symmetry fails."""

from decimal import Decimal

import sympy as sp

from replica import Average, H
from replica.derivations.framework import Compare, Step, Working, result
from replica.models import Perceptron, Storage

n, q, R, T, alpha, t = sp.symbols("n q R T alpha t")

_PLACE = {q: sp.Rational(2, 5), R: sp.S.Half, T: sp.Rational(3, 4), alpha: 2}


def _number(expr: sp.Expr, replicas: int = 0) -> sp.Expr:
    return expr.subs({**_PLACE, n: replicas}).evalf(20)


@result("2.13", "The mean of ln Z is the slope of the mean of Z^n at n = 0.")
def slope() -> Working:
    steps = Perceptron(T=T).replicas()
    yield Step("Let n students have the overlap q with each other, and R with the teacher.")
    yield Step("Their volume on the sphere has, per weight, the logarithm", steps["entropic"])
    yield Step(
        "One example gives them the mean Boltzmann weight exp(−G), with −G =", steps["energetic"]
    )
    yield Step("Both make sense for real n. Their slopes at n = 0 are", steps["entropic slope"])
    yield Step("and", steps["energetic slope"])
    yield Step("So ln Z per weight is the extremum over q and R of", steps["free_entropy"])
    yield Compare("ln Z^n at n = 0", _number(steps["replicated"]), 0, within=1e-18)
    weight = sp.exp(-1 / T) + (1 - sp.exp(-1 / T)) * H(t * sp.sqrt(q / (1 - q)))
    per_example = 2 * Average(H(R * t / sp.sqrt(q - R**2)) * sp.log(weight), t)
    known = (sp.log(1 - q) + (q - R**2) / (1 - q)) / 2 + alpha * per_example
    yield Compare(
        "its value at one point, against the perceptron's known free entropy",
        _number(steps["free_entropy"]),
        _number(known),
        digits=18,
    )


@result("2.14, 2.15", "The mean of Z^n holds the examples only as the factor P before G.")
def moments() -> Working:
    steps = Perceptron(T=T).replicas()
    yield Step("For one and two students, G follows from the angles between them and the teacher.")
    wrong, apart, cost = sp.acos(R) / sp.pi, sp.acos(q) / sp.pi, sp.exp(-1 / T)
    both = wrong - apart / 2
    direct = {
        1: 1 - wrong + wrong * cost,
        2: 1 - apart - both + apart * cost + both * cost**2,
    }
    for count, weight in direct.items():
        derived = -_number(steps["energetic"], count)
        yield Compare(f"G for n = {count}", derived, -_number(sp.log(weight)), digits=18)
    overlaps = sp.Matrix([[1, q, R], [q, 1, R], [R, R, 1]])
    volume = _number(sp.log(overlaps.det()) / 2)
    yield Compare("the volume of two students", _number(steps["entropic"], 2), volume, digits=18)
    for load in (2, 5):
        derived = _number(steps["replicated"].subs(alpha, load), 2)
        known = volume + load * _number(sp.log(direct[2]))
        yield Compare(f"ln Z² per weight at α = {load}", derived, known, digits=18)


@result("2.15/breaking", "The symmetric saddle point can be wrong, and must then be broken.")
def breaking() -> Working:
    symmetric, broken = (Storage(ansatz=a).solve(alpha=4, digits=6) for a in ("rs", "1rsb"))
    yield Compare("stable for 4N random labels at T = 0", symmetric["replicon"] > 0, False)
    errors = [symmetric["eps_t"], broken["eps_t"]]
    yield Step("The least training error, symmetric and after one step of breaking, is", errors)
    yield Compare("breaking raises it", errors[1] > errors[0])
    yield Compare("the one-step solution is stable in its turn", broken["replicon"] > 0, False)


@result("2.15/binary", "One step of breaking gives the capacity of Krauth and Mézard (1989).")
def binary_capacity() -> Working:
    model = Storage(weights="binary", ansatz="1rsb")
    below, above = (model.solve(alpha=load, digits=6) for load in ("0.8325", "0.8335"))
    yield Step("The branches at α = 0.8325 and 0.8335 are " + f"{below.branch} and {above.branch}.")
    yield Compare("errors appear between them", below["eps_t"] == 0 < above["eps_t"])
    (capacity,) = Storage(weights="binary").transitions(alpha=("0.7", "0.9"), digits=6)
    yield Compare("the capacity, as quoted by Huang (2024)", capacity["alpha"], Decimal("0.833"))
