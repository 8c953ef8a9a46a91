"""Gaussian averages in closed form, for any shift u and any positive width s."""

X, Z = "({s}*t + {u})", "({u}/{s})"
MODULUS = f"(2*{{s}}*phi({Z}) + {{u}}*(1 - 2*H({Z})))"
FORMS = {
    f"exp({X})": "exp({u} + {s}**2/2)",
    f"cosh({X})": "cosh({u})*exp({s}**2/2)",
    f"cosh({X})**2": "(1 + cosh(2*{u})*exp(2*{s}**2))/2",
    f"t*exp({X})": "{s}*exp({u} + {s}**2/2)",
    f"{X}**4": "{u}**4 + 6*{u}**2*{s}**2 + 3*{s}**4",
    f"H({X})": "H({u}/sqrt(1 + {s}**2))",
    f"t*H({X})": "-{s}*phi({u}/sqrt(1 + {s}**2))/sqrt(1 + {s}**2)",
    "H({s}*t)**2": "1/4 + atan({s}**2/sqrt(1 + 2*{s}**2))/(2*pi)",
    f"exp(-{X}**2)": "exp(-{u}**2/(1 + 2*{s}**2))/sqrt(1 + 2*{s}**2)",
    "exp(t**2/(2 + {s}))": "sqrt(1 + 2/{s})",
    f"Abs({X})": MODULUS,
    f"Max(0, {X})": f"{{s}}*phi({Z}) + {{u}}*H(-{Z})",
    f"Max(0, {X})**2": f"({{u}}**2 + {{s}}**2)*H(-{Z}) + {{u}}*{{s}}*phi({Z})",
    f"Heaviside({X})": f"H(-{Z})",
    f"Heaviside(1 - Abs({X}))": "H((Abs({u}) - 1)/{s}) - H((Abs({u}) + 1)/{s})",
    f"exp({X})*Heaviside(-{X})": f"exp({{u}} + {{s}}**2/2)*H({{s}} + {Z})",
    f"exp(-Abs({X}))": f"exp({{s}}**2/2)*(exp({{u}})*H({{s}} + {Z}) + exp(-{{u}})*H({{s}} - {Z}))",
    f"1/sqrt(Abs({X}))": f"gamma(1/4)*kummer(1/4, 1/2, -{Z}**2/2)/sqrt(sqrt(2)*pi*{{s}})",
    "1/({s}**2*t**2 + {u}**2)": f"H(Abs({Z}))/phi({Z})/Abs({{u}}*{{s}})",
    "log({s}**2*t**2 + {u}**2)": f"2*log({{s}}) + mean_log({Z}**2)",
}


def closed_form(rng, shift, width):
    """An integrand, and its average."""
    pair = rng.choice(list(FORMS.items()))
    return tuple(f"({text.format(u=f'({shift})', s=f'({width})')})" for text in pair)
