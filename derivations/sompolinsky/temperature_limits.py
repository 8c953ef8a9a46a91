"""Sections 2.4 and 2.5: learning at high temperature, and at none."""

import mpmath
import sympy as sp

from replica.derivations.framework import Compare, Step, Working, result
from replica.models import Perceptron

R, alpha, eps = sp.symbols("R alpha epsilon")

_HOT = 10**8


@result("2.16, 2.17, 2.18", "As T and α grow together, E becomes P ε(W) and only α/T matters.")
def high_temperature() -> Working:
    for weights in ("spherical", "binary"):
        limit = Perceptron(weights=weights, ansatz="high-t")
        yield Step(f"With {weights} weights, and α for α/T, ln Z per weight is", limit.free_entropy)
        full = Perceptron(weights=weights).solve(alpha=_HOT, T=_HOT, digits=8)
        point = limit.solve(alpha=1, digits=8)
        names = ("eps_g", "free_entropy")
        yield Compare(
            "its ε_g and ln Z, against the replica theory at α = T = 1e8",
            [point[name] for name in names],
            [full[name] for name in names],
            digits=7,
        )


@result("2.18/optimum", "Even at high temperature, the student tends to the best one as α/T grows.")
def hot_but_good() -> Working:
    law = Perceptron(ansatz="high-t").series("eps_g", order=1, at=sp.oo)
    yield Step("With α for α/T, the spherical perceptron has ε_g =", law)
    yield Compare("its limit", sp.limit(law.removeO(), alpha, sp.oo), 0)


@result("2.19, 2.20, 2.21", "The entropy s(ε) of students with the error ε fixes ε_g: βα = ∂s/∂ε.")
def entropy_of_error() -> Working:
    sphere = Perceptron(ansatz="high-t")
    on_sphere = sp.simplify(sphere.replicas()["entropic"].subs(R, sp.cos(sp.pi * eps)))
    yield Compare("exp 2s(ε) on the sphere", sp.exp(2 * on_sphere), sp.sin(sp.pi * eps) ** 2)
    wrong = (1 - sp.cos(sp.pi * eps)) / 2
    on_cube = -wrong * sp.log(wrong) - (1 - wrong) * sp.log(1 - wrong)
    yield Step("Counting the binary students by their wrong weights gives s(ε) =", on_cube)
    for weights, entropy in (("spherical", on_sphere), ("binary", on_cube)):
        point = Perceptron(weights=weights, ansatz="high-t").solve(alpha="3/2", digits=22)
        at = {eps: sp.Float(str(point["eps_g"]), 25)}
        slope = entropy.diff(eps).subs(at)
        yield Compare(f"∂s/∂ε for {weights} weights at βα = 3/2", slope, printed="3/2", digits=18)
        exponent = (entropy - 3 * eps / 2).subs(at)
        yield Compare(
            "ln Z per weight, against s − βαε", point["free_entropy"], exponent, digits=18
        )


@result("2.21/errors", "At high temperature the training and generalization errors are equal.")
def equal_errors() -> Working:
    point = Perceptron().solve(alpha=2 * _HOT, T=_HOT, digits=10)
    yield Compare("ε_t and ε_g at α = 2T = 2e8", point["eps_t"], point["eps_g"], digits=8)


@result("2.22", "As T → 0 the Gibbs distribution collapses on the minima of E.")
def ground_state() -> Working:
    names = ("eps_g", "loss_t")
    cases = {
        "a version space": (Perceptron(alpha=1), "0.02"),
        "a single minimum": (
            Perceptron(weights="gaussian", loss="square", decay=1, alpha=2),
            "1e-14",
        ),
    }
    for case, (model, T) in cases.items():
        cool, cold = model.solve(T=T), model.solve(T=0)
        yield Compare(
            f"ε_g and the training loss at T = {T} and at 0, for {case}",
            [cool[name] for name in names],
            [cold[name] for name in names],
            within=1e-12,
        )


@result("2.23", "For a realizable dichotomy at T = 0, Z is the volume of the version space.")
def version_space() -> Working:
    model = Perceptron()
    yield Step("A product of steps takes the place of exp(−E/T), and gives", model.free_entropy)
    point = model.solve(alpha=1, digits=20)
    mp = mpmath.MPContext()
    mp.dps = 22
    q = mp.mpf(str(point["q"]))

    def per_example(t: mpmath.mpf) -> mpmath.mpf:
        share = mp.ncdf(t * mp.sqrt(q / (1 - q)))
        return 2 * mp.npdf(t) * share * mp.log(share)

    volume = str((q + mp.log(1 - q)) / 2 + mp.quad(per_example, [-12, -3, 0, 3, 12]))
    for name in ("free_entropy", "entropy"):
        yield Compare(f"its {name} at α = 1, against a quadrature", point[name], volume, digits=18)


@result("2.23/shape", "The entropy alone does not fix ε_g.")
def shape() -> Working:
    sphere, cube = (Perceptron(weights=w).solve(alpha=1, digits=6) for w in ("spherical", "binary"))
    lost = [-sphere["entropy"], float(sp.log(2)) - cube["entropy"]]
    yield Step("At α = 1, spherical and binary weights have lost the entropies", lost)
    yield Step("and have the errors", [sphere["eps_g"], cube["eps_g"]])
    reversed_order = lost[1] < lost[0] and cube["eps_g"] < sphere["eps_g"]
    yield Compare("the one that has lost less generalizes better", reversed_order)


@result(
    "2.24", "Of disjoint parts of the version space the largest dominates; others are metastable."
)
def subspaces() -> Working:
    for load, T, winner in ((1, 0, "poor"), ("1.7", "0.5", "perfect")):
        found = Perceptron(weights="binary").solutions(alpha=load, T=T, digits=6)
        states = {"poor" if p["eps_g"] else "perfect": p for p in found if p.status != "unstable"}
        logs = [states[name]["free_entropy"] for name in ("poor", "perfect")]
        yield Step(f"Binary weights at α = {load}, T = {T}: ln Z_k/N, poor and perfect, is", logs)
        largest = max(states, key=lambda name: states[name]["free_entropy"])
        ranks = sorted(point.status for point in states.values())
        yield Compare(
            f"the {winner} state is the largest and dominant, and the other is metastable",
            [largest == winner, states[winner].status == "dominant", ranks[1] == "metastable"],
            [True] * 3,
        )
