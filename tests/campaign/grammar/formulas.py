"""The grammar: random constants, and sums, products and compositions of functions, as text."""

import re

ENTIRE = ["exp({0})", "cosh({0})", "H({0})", "exp(-({0})**2)", "exp(-({0})**4)"]
POWERS = ["({0})", "({0})**2", "({0})**3", "({0})**6"]
SMOOTH = [
    *("tanh({0})", "tanh({0})**2", "cosh({0})**-2", "1/(1 + exp({0}))", "1/(1 + ({0})**2)"),
    *("log(cosh({0}))", "log(1 + exp({0}))", "log(H({0}))", "log(1 + ({0})**2)"),
    *("sqrt(1 + ({0})**2)", "sqrt(cosh({0}))"),
]
KINKS = [
    *("Abs({0})", "Max(0, {0})", "Max(0, {0})**2", "Max(0, 1 - Abs({0}))", "exp(-Abs({0}))"),
    *("Min(1, {0})", "Abs({0})**1.5", "sqrt(Abs({0}))", "log(1 + Abs({0}))"),
]
JUMPS = ["Heaviside({0})", "Heaviside({0})*Heaviside(1 - ({0}))"]
ANALYTIC = 2 * ENTIRE + POWERS + SMOOTH
CONTINUOUS = ANALYTIC + KINKS
ANY = CONTINUOUS + 2 * JUMPS
POSITIVE = [
    *ENTIRE,
    *("cosh({0})**-2", "1/(1 + exp({0}))", "1/(1 + ({0})**2)", "log(1 + exp({0}))"),
    *("exp(-Abs({0}))", "(1 + Abs({0}))", "Max(1, {0})", "log(2 + ({0})**2)"),
]
INCREASING = [
    *("exp({0})", "tanh({0})", "(-H({0}))", "log(1 + exp({0}))", "({0})**3", "(-log(H({0})))"),
    *("Max(0, {0})", "Max(0, {0})**2", "Heaviside({0})", "({0})*Abs({0})"),
]
# A constant, but no exponent.
DECIMAL = re.compile(r"(?<![\w.])(?<!\*\*)\d+(?:\.\d+(?:e[-+]\d+)?|e[-+]\d+)")


def modest(rng):
    return repr(round(rng.uniform(0.2, 3), rng.choice([1, 2])))


def size(rng, wild=0.5, lowest=-6, highest=6):
    """A positive constant: log-uniform with the probability `wild`, or else of order 1."""
    if rng.random() >= wild:
        return modest(rng)
    return repr(float(f"{10 ** rng.uniform(lowest, highest):.2e}"))


def signed(rng, wild=0.5, lowest=-6, highest=6):
    magnitude = size(rng, wild, lowest, highest)
    return rng.choice([magnitude, f"(-{magnitude})"])


def affine(rng, inner):
    slope = signed(rng)
    return rng.choice(
        [
            f"{slope}*{inner}",
            f"{slope}*{inner} + {signed(rng)}",
            f"{slope}*({inner} - {signed(rng, 0.3)})",
            f"{slope}*({inner} - {signed(rng, 1, -1, 1.7)})",
        ]
    )


def expression(rng, variable, shapes, leaves, coefficient=signed):
    """A formula of `leaves` functions. It is positive if the shapes and coefficients are."""
    if leaves == 1:
        return rng.choice(shapes).format(affine(rng, variable))
    kind = rng.choice(["sum", "product", "composition"])
    if kind == "composition":
        inner = expression(rng, variable, shapes, leaves - 1, coefficient)
        return rng.choice(shapes).format(affine(rng, f"({inner})"))
    share = rng.randint(1, leaves - 1)
    first, second = (
        expression(rng, variable, shapes, n, coefficient) for n in (share, leaves - share)
    )
    return f"({first} + {coefficient(rng)}*{second})" if kind == "sum" else f"({first})*({second})"


def mentions(text, variable):
    return bool(re.search(rf"\b{variable}\b", text))


def put(text, variable, value):
    return re.sub(rf"\b{variable}\b", f"({value})", text)


def with_controls(rng, text):
    """Some constants become the controls b and c, whose values the engine sees only in a solve."""
    constants = sorted(set(DECIMAL.findall(text)))
    chosen = rng.sample(constants, min(len(constants), rng.choice([0, 1, 1, 2])))
    names = dict(zip(chosen, "bc", strict=False))
    text = DECIMAL.sub(lambda found: names.get(found[0], found[0]), text)
    domains = "".join(f"{n}: {rng.choice(['(0, oo)', '(-oo, oo)'])}, " for n in names.values())
    return text, domains, "".join(f"{name}={value!r}, " for value, name in names.items())
