"""The linear perceptron is a smooth network, so its tail has three derivations."""

import sympy as sp

from replica.derivations.framework import routes
from replica.derivations.sollich.printed import G, alpha, decay
from replica.models import LinearPerceptron, SmoothNetwork

NOISE = sp.Rational(7, 10)


def tails(T: sp.Expr, N: int = 3) -> dict[str, object]:
    """The coefficient of 1/α in ε_g, in Sollich's units."""
    from sympy.stats import Normal

    weights = sp.symbols(f"w:{N}")
    miss = sum((w - 1) * Normal(f"x{k}", 0, 1) for k, w in enumerate(weights)) / sp.sqrt(N)
    network = SmoothNetwork((miss - Normal("eta", 0, sp.sqrt(NOISE))) ** 2 / 2, weights)
    smooth = 2 * network.series("excess_g", T=T).removeO().subs("P", N * alpha)
    replicas = LinearPerceptron(noise=NOISE, T=T).series("eps_g", order=1, at=sp.oo).removeO()
    # At T > 0 the thermal spread of the student adds T G to 4.29.
    printed = (NOISE + T) * G.subs(decay, NOISE)
    thermal = ", with our thermal term" if T else ""
    return {
        f"Sompolinsky 3.1{thermal}": alpha * smooth,
        "replicas": alpha * replicas,
        f"Sollich 4.29{thermal}": sp.limit(alpha * printed, alpha, sp.oo),
    }


@routes("Linear, random examples: the term in 1/α of ε_g at λ_V = 7/10, T = 0", digits=50)
def cold() -> dict[str, object]:
    return tails(sp.S.Zero)


@routes("Linear, random examples: the term in 1/α of ε_g at λ_V = 7/10, T = 1/3", digits=50)
def warm() -> dict[str, object]:
    return tails(sp.Rational(1, 3))
