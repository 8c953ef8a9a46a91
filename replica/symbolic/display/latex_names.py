"""Tells a name that is LaTeX, such as `\\hat{q}` or `w^*`, from any other text.

SymPy passes a name on to LaTeX as it is, so `\\input{x}` would run and `50%` would end the line. A
name counts as LaTeX only if what SymPy makes of it fits a small grammar: letters and known signs,
accents, fonts and groups, each with at most one index and one exponent. amsmath with amssymb, and
matplotlib's mathtext, both set all of that.
"""

import re

import sympy as sp

_MAX_LENGTH = 200
"""Longer text is no name, and the grammar is checked by repeated passes over it."""

_SIGNS = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa varkappa lambda mu
    nu xi pi varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega
    Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    ell hbar infty partial nabla prime star ast dagger perp parallel top pm mp cdot circ times
    uparrow downarrow langle rangle max min
"""
_ACCENTS = "hat widehat tilde widetilde bar dot ddot vec check breve acute grave"
_FONTS = "mathrm mathbf mathit mathsf mathtt mathcal mathbb mathfrak boldsymbol overline sqrt"

# The grammar has one letter for each kind of token: s for a sign, g for a group in braces, a for
# an accent, f for a font, and q for a quotient.
_COMMANDS = {
    name: kind
    for kind, names in {"s": _SIGNS, "a": _ACCENTS, "f": _FONTS, "q": "frac"}.items()
    for name in names.split()
}
_TOKEN = re.compile(r"\\(?:text|operatorname)\{[A-Za-z0-9][A-Za-z0-9 .,-]*\}|\\[A-Za-z]*|.", re.S)
# TeX takes no bare accent as an index or an exponent.
_COMMAND = re.compile("(?<![_^])a[sg]|fg|qgg")
_GROUP = re.compile(r"\{(?:[sg](?:'+|\^[sg])(?:_[sg])?|[sg]_[sg](?:'+|\^[sg])?|[sg])+\}")


def typeset_name(name: str) -> str | None:
    """What SymPy makes of a name that is written in LaTeX; None for any other text."""
    if len(name) > _MAX_LENGTH or not re.search(r"[\\^{]", name):
        return None
    # SymPy would find an accent at the end of a command, and make \dot{\c} of \cdot.
    written = name if name[1:] in _COMMANDS and name[0] == "\\" else str(sp.latex(sp.Symbol(name)))
    words = filter(is_word, re.findall(r"(?<![\\A-Za-z])[A-Za-z]+", name))
    return written if _is_well_formed(written) and all(w in written for w in words) else None


def is_word(stem: str) -> bool:
    """Whether this is more than a letter with accents. SymPy reads `critical` as a curly criti."""
    return bool(re.search("[A-Za-z]{2}", re.sub(r"\\[A-Za-z]+", " ", sp.latex(sp.Symbol(stem)))))


def _is_well_formed(formula: str) -> bool:
    """Whether the grammar's rules reduce the formula to one group."""
    tokens = _TOKEN.findall(formula)
    shape = "{" + "".join(map(_kind, tokens)) + "}"
    while (shorter := _GROUP.sub("g", _COMMAND.sub("s", shape))) != shape:
        shape = shorter
    return shape == "g"


def _kind(token: str) -> str:
    """The token's letter in the grammar; one that has none spoils the formula."""
    if token.startswith("\\"):
        return "s" if token.endswith("}") else _COMMANDS.get(token[1:], "?")
    if token in "{}^_'":
        return token
    return "" if token == " " else "s" if re.fullmatch(r"[A-Za-z0-9*+,./()|=-]", token) else "?"
