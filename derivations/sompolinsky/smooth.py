"""Sections 3.1 and 3.2: the 1/P law of smooth networks, and of stochastic machines."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from replica.derivations.framework import Compare, Definition, Stated, Step, Working, result
from replica.models import smooth_examples
from replica.models.smooth.network import SmoothNetwork, law
from replica.models.smooth.stochastic import StochasticMachine, log_likelihood_error

P, T, alpha, eps_min = sp.symbols("P T alpha epsilon_min")

_N = 2
_U, _V = (
    sp.ImmutableMatrix(
        _N, _N, lambda i, j, n=name: sp.Symbol(f"{n}_{min(i, j) + 1}{max(i, j) + 1}")
    )
    for name in "UV"
)
_TRACE = sp.cancel((_V * _U.inv()).trace())

HESSIAN = Definition("3.3", "U is the mean Hessian of the error at W*.", SmoothNetwork.optimum)
SCATTER = Definition("3.4", "V is the mean square of its gradient there.", SmoothNetwork.optimum)
LIKELIHOOD = Definition("3.6, 3.7", "A stochastic machine pays −ln P.", log_likelihood_error)
TARGET = Definition("3.8", "Its outputs are drawn from the target.", StochasticMachine)


def _gaussian_mean(f: sp.Expr, x: Sequence[sp.Symbol], covariance: sp.Matrix) -> sp.Expr:
    """Wick's theorem, for a polynomial f in centred Gaussians x."""
    total, term, order = sp.S.Zero, sp.expand(f), 0
    while term != 0:
        total, order = total + term.xreplace(dict.fromkeys(x, sp.S.Zero)), order + 1
        term = sp.expand((covariance * sp.hessian(term, x)).trace() / (2 * order))
    return total


def _form(name: str, x: Sequence[sp.Symbol], degree: int) -> sp.Expr:
    """A homogeneous polynomial with arbitrary coefficients."""
    products = combinations_with_replacement(x, degree)
    return sp.Add(*(sp.Symbol(f"{name}_{k}") * sp.Mul(*p) for k, p in enumerate(products)))


@cache
def _gibbs_expansion() -> tuple[list[Step], sp.Expr, sp.Expr]:
    """The steps, and both errors, for any error function of two weights."""
    s, eta = sp.symbols("s eta")
    d, g = (sp.Matrix(sp.symbols(f"{name}_1:{_N + 1}")) for name in ("delta", "g"))
    shift, at_rest = list(s * d), dict.fromkeys(d, sp.S.Zero)
    general = eps_min + s**2 * d.dot(_U * d) / 2 + _form("A", shift, 3)
    training = general + s * (eta + s * g.dot(d) + _form("B", shift, 2))
    energy = sp.expand(training).coeff(s, 2)
    centre = sp.hessian(energy, list(d)).solve(-sp.Matrix([energy]).jacobian(d).T.xreplace(at_rest))
    centre, width = centre.applyfunc(sp.cancel), T * sp.hessian(energy, list(d)).inv()

    def averaged(error: sp.Expr) -> sp.Expr:
        kept = sp.series(error, s, 0, 3).removeO()
        centred = kept.xreplace(dict(zip(d, d + centre, strict=True)))
        thermal = _gaussian_mean(centred, list(d), width)
        quenched = _gaussian_mean(thermal, list(g), _V).xreplace({eta: sp.S.Zero})
        return sp.collect(sp.expand(quenched.subs(s, P**-sp.S.Half)), P, sp.cancel)

    eps_g, eps_t = averaged(general), averaged(training)
    steps = [
        Step("Put W = W* + s δ with s = 1/√P. About its minimum, ε(W) is", general),
        Step(
            "E/P differs from it by s times a random function of mean 0, whose gradient g is "
            "Gaussian with covariance V:",
            training - general,
        ),
        Step("As s → 0, the part of E that depends on δ is", energy),
        Step("So the Gibbs distribution of δ is Gaussian, with the mean", centre),
        Step("and the covariance", width),
        Step("Averaging ε(W) over δ, and then over g, gives ε_g =", eps_g),
        Step("The same for E/P gives ε_t =", eps_t),
    ]
    return steps, eps_g, eps_t


def cubic_teacher_error() -> sp.Expr:
    """The true ε_g at any P, for the line w x fitted to x³.

    The student is w = Σx⁴/Σx². The length of the vector of inputs is independent of its
    direction, so each moment of w is a ratio of Gaussian moments.
    """

    def radial(power: int) -> sp.Expr:
        return sp.prod(P + 2 * k for k in range(power))

    fourth, eighth = sp.factorial2(3), sp.factorial2(7)
    mean = P * fourth * radial(1) / radial(2)
    square = (P * eighth + P * (P - 1) * fourth**2) * radial(2) / radial(4)
    return sp.factor((square - 2 * fourth * mean + sp.factorial2(5)) / 2)


@result("3.1, 3.2", "Both errors approach ε_min as ±Tr V U⁻¹/2P.")
def universal_law() -> Working:
    yield Stated("SmoothNetwork states the 1/P law for any N. It is derived here for two weights.")
    steps, eps_g, eps_t = _gibbs_expansion()
    yield from steps
    yield Compare("ε_g at T = 0", eps_g.subs(T, 0), printed=eps_min + _TRACE / (2 * P))
    yield Compare("ε_t at T = 0", eps_t.subs(T, 0), printed=eps_min - _TRACE / (2 * P))
    used = law(eps_min, _TRACE, _N)
    yield Compare("the law of SmoothNetwork", [eps_g, eps_t], [used["eps_g"], used["eps_t"]])
    true = cubic_teacher_error()
    yield Step("For a line fitted to x³, the error at any P is", true)
    yield Compare(
        "its expansion, whose next term is of order 1/P²",
        smooth_examples.linear_student().series("eps_g"),
        sp.series(true, P, sp.oo, 2),
    )
    yield Step("At P = 100, where the law says 3.21, it is", true.subs(P, 100).evalf(7))
    x, y = np.meshgrid(*[np.linspace(-8, 8, 800)] * 2)
    w, mass = (x**4 + y**4) / (x**2 + y**2), np.exp(-(x**2 + y**2) / 2)
    direct = np.average((w**2 - 6 * w + 15) / 2, weights=mass)
    yield Compare(
        "at P = 2, against a quadrature over both inputs", true.subs(P, 2), direct, digits=6
    )


@result("3.5", "At T = 0 the training error rises as fast as the generalization error falls.")
def opposite_slopes() -> Working:
    _, eps_g, eps_t = _gibbs_expansion()
    yield Step("From the expansion of 3.1, ∂(ε_g + ε_t)/∂P is", sp.cancel((eps_g + eps_t).diff(P)))
    yield Compare("∂ε_t/∂P at T = 0", eps_t.diff(P).subs(T, 0), -eps_g.diff(P).subs(T, 0))


@result("3.9", "If the machine contains its target, U and V are both the Fisher matrix.")
def fisher_matrix() -> Working:
    w = sp.symbols("w_1:3")
    free = [sp.Function(f"p_{k}")(*w) for k in (1, 2)]
    chances = [*free, 1 - sum(free)]
    yield Step("Let three outputs have any probabilities that sum to one,", sp.Matrix(chances).T)
    U = V = sp.zeros(2)
    for p in chances:
        gradient = sp.Matrix([-sp.log(p)]).jacobian(w)
        U, V = U + p * sp.hessian(-sp.log(p), w), V + p * gradient.T * gradient
    yield Compare("U − V", list((U - V).applyfunc(sp.cancel)), printed=[0] * 4)
    machine = smooth_examples.logistic_regression(2)
    best = machine.optimum(digits=30)
    yield Compare("U and V of logistic regression", list(best.U), list(best.V), digits=30)
    outside = smooth_examples.logistic_regression(2, flip="1/10").optimum(digits=10)
    yield Step("With a tenth of the labels reversed, U − V is", (outside.U - outside.V).evalf(5))
    yield Compare("U = V outside the family", abs(outside.trace - 2) < 1e-6, False)


@result("3.10, 3.11", "The errors of a stochastic machine are ε_min ± 1/2α, whatever the machine.")
def half_over_alpha() -> Working:
    from sympy.stats import Normal

    yield Stated("The 1/P law is taken from 3.1. U and V are computed for each machine.")
    w, sigma, w0, sigma0 = sp.symbols("w sigma w_0 sigma_0", positive=True)
    regression = StochasticMachine(
        Normal("y", w * Normal("x", 0, 1), sigma), [w, sigma], [w0, sigma0]
    )
    yield Step("A regression that learns its noise too has U =", regression.optimum().U)
    for name, sign in (("excess_g", 1), ("excess_t", -1)):
        derived = regression.series(name).removeO().subs(P, 2 * alpha)
        yield Compare(f"its {name}", derived, printed=sign / (2 * alpha))
    excess = smooth_examples.logistic_regression(3).series("excess_g", digits=30).removeO()
    yield Compare(
        "excess_g of logistic regression at α = 1", excess.subs(P, 3), printed=sp.S.Half, digits=30
    )
