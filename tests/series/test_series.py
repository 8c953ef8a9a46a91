import pytest
import sympy as sp
from checks import agrees, mp

from replica import Average, H, Theory, UnsupportedError
from replica.models import CommitteeMachine, LinearPerceptron, Perceptron, Storage

alpha, q, m, x, t, beta, h, T, noise, decay = sp.symbols("alpha q m x t beta h T noise decay")


def test_lagrange_inversion():
    tree = Theory(equations=[x - alpha * sp.exp(x)], order_parameters=[x], controls=[alpha])
    cayley = sum(sp.Integer(n) ** (n - 1) / sp.factorial(n) * alpha**n for n in range(1, 8))
    assert tree.series("x", order=7) == cayley + sp.O(alpha**8)


def test_a_spin_glass_at_high_temperature():
    entropy = beta**2 * (1 - q) ** 2 / 4 + Average(sp.log(sp.cosh(beta * (sp.sqrt(q) * t + h))), t)
    series = Theory(entropy, {q: (0, 1)}, {beta: (0, sp.oo), h: (-sp.oo, sp.oo)}).series(
        "q", order=4
    )
    assert sp.expand(series.removeO() - beta**2 * h**2 - beta**4 * (h**2 - 2 * h**4 / 3)) == 0


def test_the_series_follows_the_free_entropy():
    """Doubling the weight of the examples must double alpha: nothing is looked up."""
    committee = CommitteeMachine(K=3, Kp=3).theory()
    doubled = Theory(
        committee.free_entropy.subs(alpha, 2 * alpha),
        committee.order_parameters,
        {alpha: (0, sp.oo)},
        {"eps_g": committee.observables["eps_g"]},
    )
    expected = committee.series("eps_g").removeO().subs(alpha, 2 * alpha)
    assert sp.expand(doubled.series("eps_g").removeO() - expected) == 0


def test_sollichs_error_at_both_ends():
    b = alpha + decay - 1
    g = 2 / (b + sp.sqrt(b**2 + 4 * decay))
    error = (noise + T) * g + decay * (noise - decay) * g.diff(decay)
    numbers = {noise: sp.Rational(3, 7), decay: sp.Rational(9, 16), T: sp.Rational(1, 5)}
    for at in (0, sp.oo):
        found = LinearPerceptron(decay=decay, T=T).series("eps_g", order=2, at=at).removeO()
        expected = error.subs(numbers).series(alpha, at, 3).removeO()
        assert sp.simplify(found.subs(numbers) - expected) == 0


@pytest.mark.parametrize(
    ("model", "name", "at", "first_omitted"),
    [
        (Perceptron(), "eps_bayes", 0, 2.5),
        (Perceptron(), "eps_bayes", sp.oo, 3),
        (Perceptron(), "entropy", sp.oo, 4),
        (Perceptron(weights="binary"), "entropy", 0, 3),
        (Perceptron(T=1, flip=0.1), "eps_t", 0, 3),
        (Perceptron(ansatz="high-t"), "eps_g", sp.oo, 3),
        (Perceptron(weights="gaussian", loss="square", decay=2), "R", 0, 3),
        (Storage(margin=0.5), "q", 0, 3),
    ],
)
def test_the_remainder_has_the_order_of_the_first_omitted_term(model, name, at, first_omitted):
    series = model.series(name, order=2, at=at, digits=30).removeO()
    remainders = []
    for small in (sp.Rational(1, 1000), sp.Rational(1, 2000)):
        value = 1 / small if at else small
        solved = model.solve(alpha=value, digits=25)[name]
        remainders.append(mp.mpf(str(solved)) - mp.mpf(str(series.subs(alpha, value).evalf(30))))
    assert float(mp.log(remainders[0] / remainders[1], 2)) == pytest.approx(first_omitted, abs=0.02)


def test_asymptotic_coefficients_are_integrals():
    series = Perceptron().series("eps_bayes", order=1, at=sp.oo).removeO()
    assert series.has(Average)
    with mp.workdps(30):
        integral = mp.quad(lambda s: mp.npdf(s) ** 2 / mp.ncdf(s), mp.linspace(-14, 14, 8))
    assert agrees((series * alpha).evalf(25), 1 / (mp.sqrt(2 * mp.pi) * integral), 20)
    assert Perceptron().series("entropy", order=0, at=sp.oo).coeff(sp.log(alpha)) == -1


def test_an_expansion_in_another_control():
    series = LinearPerceptron(alpha=2).series("eps_g", control="noise")
    assert series == noise - 2 * noise**2 + sp.O(noise**3)


def mean_of(body):
    return Theory(controls={alpha: (0, sp.oo)}, observables={"mean": Average(body, t)})


def test_a_coefficient_that_diverges_is_refused():
    with pytest.raises(UnsupportedError, match="diverges"):
        mean_of(sp.log(alpha + H(t))).series("mean", order=1)


def test_a_root_of_the_averaged_variable_is_expanded():
    series = mean_of(sp.sqrt(1 + (t + alpha) ** 2)).series("mean", order=2, digits=15).removeO()
    with mp.workdps(20):
        second = mp.quad(lambda u: mp.npdf(u) * (1 + u * u) ** -1.5, [0, 2, 12])
    assert series.coeff(alpha) == 0 and agrees(series.coeff(alpha, 2), second, 15)
