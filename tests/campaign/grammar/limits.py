"""Limits as T → 0⁺, of formulas built from pieces whose limits are known in closed form."""

from flint import arb

from campaign.grammar.balls import value
from campaign.grammar.formulas import CONTINUOUS, mentions, put, signed, size
from campaign.grammar.problems import DIGITS, RIGHT, Problem, judge_value

X = "({s}*t + {u})"
MODULUS = "2*{s}*phi({u}/{s}) + {u}*(1 - 2*H({u}/{s}))"
# For any u ≠ 0 and s > 0, and 3 < p < 4.
PLAIN = {
    "T*log(2*cosh({u}/T))": "Abs({u})",
    "T*log(1 + exp({u}/T))": "Max(0, {u})",
    "T*log(exp({u}/T) + exp({s}/T))": "Max({u}, {s})",
    "tanh({u}/T)": "{u}/Abs({u})",
    "H({u}/sqrt(T))": "Heaviside(-{u})",
    "T**2*log(H({u}/T))": "-Max(0, {u})**2/2",
    "H({s}/T)*exp({s}**2/T**2/2)/T": "phi(0)/{s}",
    "(exp({u}*T) - 1)/T": "{u}",
    "(cosh({u}*T) - 1)/T**2": "{u}**2/2",
    "(tanh({u}*T) - {u}*T)/T**3": "-{u}**3/3",
    "(1 - 2*H({u}*T))/T": "2*phi(0)*{u}",
    "(sqrt({s}**2 + T) - {s})/T": "1/(2*{s})",
    "(1 + {s}*T)**(1/T)": "exp({s})",
    "log({s}*T + T**2)/log(T)": "1",
    "{u} + T*log({s}*T)": "{u}",
    "{u} + exp(-{s}/T)/T**3": "{u}",
    "T*sqrt(1 + {u}**2/T**2)": "Abs({u})",
    "Max({u}*T, {s}*T**2)/T": "Max({u}, 0)",
    "Abs({u}*T + {s}*T**2)/T": "Abs({u})",
    "Heaviside({u}*T)": "Heaviside({u})",
    "({u}*T**p + T**2)/(T**p + {s}*T**2)": "1/{s}",
    "({u}*T**p + T**5)/(T**p + {s}*T**5)": "{u}",
}
AVERAGED = {
    f"T*Average(log(2*cosh({X}/T)), t)": MODULUS,
    f"Average(sqrt(T + {X}**2), t)": MODULUS,
    f"Average(tanh({X}/T), t)": "1 - 2*H({u}/{s})",
    f"Average(H({X}/T), t)": "H({u}/{s})",
    f"Average(cosh({X}/T)**-2, t)/T": "2*phi({u}/{s})/{s}",
    f"Average(1 - tanh({X}/T)**2, t)/T": "2*phi({u}/{s})/{s}",
    f"Average(exp(-{X}**2/T**2), t)/T": "sqrt(pi)*phi({u}/{s})/{s}",
    f"Average(T/(T**2 + {X}**2), t)": "pi*phi({u}/{s})/{s}",
    f"T**2*log(Average(cosh({X}/T), t))": "{s}**2/2",
    f"(Average(cosh(T*{X}), t) - 1)/T**2": "({s}**2 + {u}**2)/2",
    f"Average(tanh(T*{X}), t)/T": "{u}",
    "T**2*Average(log(H({s}*t/T)), t)": "-{s}**2/4",
    "Average(exp({u}*t/T - {u}**2/T**2/2), t)": "1",
}
GROWING = [
    *("log(2*cosh({u}/T))", "T*exp({s}/T)", "log(1 + {s}/T)", "T*cosh({u}/sqrt(T))"),
    *("T*Average(cosh({u}*t/T), t)", "Average(1/(T + {s}*t**2), t)", "tanh({s}*T)/T**2"),
]


def piece(rng):
    pair = rng.choice(list(rng.choice([PLAIN, PLAIN, AVERAGED]).items()))
    u, s = signed(rng), size(rng)
    return tuple(f"({text.format(u=u, s=s)})" for text in pair)


def combination(rng):
    """A continuous function of pieces, and the same function of their limits."""
    weight = signed(rng)
    outer = rng.choice(CONTINUOUS).format(f"{weight}*{{0}}")
    rule = rng.choice(["{0}", "{0}", f"{{0}} + {weight}*{{1}}", "{0}*{1}", outer, f"{outer}*{{1}}"])
    return tuple(rule.format(*texts) for texts in zip(piece(rng), piece(rng), strict=True))


def theory(f, stated, controls=""):
    """The theory's text, and the values of its controls."""
    if mentions(f, "p"):
        return f"Theory({stated}, controls={{{controls}p: (3, 4)}})", "p='3.5', "
    return f"Theory({stated}, controls={{{controls}}})", ""


def observable(f, digits):
    stated = f"-(x - 1)**2, [x], observables={{'v': F({f!r})}}"
    text, values = theory(f, stated, "T: (0, oo), ")
    return f"{text}.limit(T).solve({values}digits={digits})", "v"


def scaled(f, digits):
    text, values = theory(f, f"F({f'q*({f})/T - q**2/T**2/2'!r}), [q]", "T: (0, oo), ")
    return f"{text}.limit(T, {{q: T*x}}, [x]).solve({values}digits={digits})", "x"


def energy(f, digits):
    stated = f"F({f'-((x - 1)**2/2 + {f})/T'!r}), [x]"
    text, values = theory(f, stated, "T: (0, oo), ")
    return f"{text}.limit(T).solve({values}digits={digits})", "energy"


def boundary(f, digits):
    stated = (
        f"F('-(q - 1/2)**2'), {{q: (0, 1)}}, observables={{'v': F({put(f, 'T', '1 - q')!r})}}, "
        "extremum={q: 'max'}, boundary={'edge': {q: 1}}"
    )
    text, values = theory(f, stated)
    return f"state('edge', {text}.solutions({values}digits={digits}))", "v"


def at_zero(f, digits):
    text, values = theory(f, f"observables={{'v': F({f!r})}}", "T: (0, oo), ")
    return f"{text}.solve(T=0, {values}digits={digits})", "v"


def at_infinity(f, digits):
    text, values = theory(f, f"observables={{'v': F({put(f, 'T', '1/a')!r})}}", "a: (0, oo), ")
    return f"{text}.solve(a=oo, {values}digits={digits})", "v"


FAMILIES = {observable: 35, scaled: 15, energy: 15, boundary: 25, at_zero: 6, at_infinity: 4}


def draw(rng, family):
    digits = rng.choice(DIGITS)
    f, limit = combination(rng)
    truth = value(limit, digits)
    if family in (scaled, energy) or rng.random() > 0.12:
        call, name = family(f, digits)
        return Problem(call, judge_value(name, truth, digits))
    growing = rng.choice(GROWING).format(u=signed(rng), s=size(rng))
    call, name = family(f"{f} + {size(rng)}*{growing}", digits)

    def judge(point):
        if name in point and arb(str(point[name])) == arb("inf"):
            return RIGHT, ""
        return judge_value(name, None, digits)(point)

    return Problem(call, judge, has_answer=False)
