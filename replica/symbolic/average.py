"""Averages over a Gaussian variable or any other law, that differentiation passes through."""

from collections.abc import Sequence

import sympy as sp
from sympy.printing.printer import Printer

from replica.errors import InputError
from replica.symbolic.binding import Binding, evaluated_to
from replica.symbolic.code.calls import integral_code
from replica.symbolic.data import long_sum
from replica.symbolic.distribution import Atom, Component, Distribution, Gaussian, X
from replica.symbolic.functions import phi
from replica.symbolic.passes.breakpoints import at_breakpoints, on_side
from replica.symbolic.passes.gaussian import closed_mean
from replica.symbolic.random_variables import (
    distribution_of,
    in_scalars,
    is_random,
    outcomes_of,
    random_variables,
    standard_normals,
)
from replica.symbolic.signs import Positive, root, sign_of
from replica.symbolic.switch import Switch, switched


class Integrated(Binding):
    """The integral of a body against `density` from `lower` to `upper`."""

    lower: sp.Expr
    upper: sp.Expr

    def density(self, at: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        if symbol not in self.free_symbols:
            return sp.S.Zero
        t = self.variable
        body, points = at_breakpoints(self.body, t)
        terms = [self.with_body(body.diff(symbol) if symbol != t else sp.S.Zero)]
        for point in points:
            if speed := point.diff(symbol):
                below, above = (on_side(body, t, {point: side}) for side in (False, True))
                jump = (below - above).xreplace({t: point})
                if not vanishes(jump):
                    terms.append(jump * speed * self.density(point))
        for end, sign in ((self.upper, 1), (self.lower, -1)):
            if speed := end.diff(symbol):
                terms.append(sign * speed * body.xreplace({t: end}))
        return sp.Add(*terms)

    def _eval_evalf(self, bits: int) -> sp.Expr | None:
        return evaluated_to(self, bits)

    def _numpycode(self, printer: Printer) -> str:
        return integral_code(self, printer)

    _mpmathcode = _pythoncode = _numpycode

    def _pretty(self, printer: Printer) -> object:
        return printer._print(self.rewrite(sp.Integral, deep=False))

    def _eval_rewrite_as_Integral(self, *args: sp.Expr, **hints: object) -> sp.Expr:
        t = self.variable
        return sp.Integral(self.body * self.density(t), (t, self.lower, self.upper))

    def _latex_body(self, printer: Printer) -> str:
        text = printer._print(self.body)
        if isinstance(self.body, Integrated):
            # One pair of brackets ends both integrals.
            return str(text).removeprefix(r"\left[").removesuffix(r"\right]")
        return rf"\left({text}\right)" if self.body.is_Add else str(text)


def vanishes(expr: sp.Expr) -> bool:
    return bool(expr == 0 or (sp.count_ops(expr) < 200 and sp.expand(expr) == 0))


class Average(Integrated):
    """Average(f, t) is ∫Dt f, the mean of f over a standard Gaussian t, which it binds.

    Several variables nest, the first innermost. A `sympy.stats` variable brings its own measure,
    and any random parameter of its law is averaged over with it.

    >>> a, t = sp.symbols("a t")
    >>> Average(sp.exp(a * t), t).diff(a)
    Average(t*exp(a*t), t)
    >>> Average(sp.exp(a * t), t).doit()
    exp(a**2/2)
    """

    lower, upper = -sp.oo, sp.oo
    has_fixed_measure = True
    operator = "∫D{x}"

    def __new__(cls, body: sp.Expr, *variables: sp.Expr) -> sp.Expr:
        body = sp.sympify(body, strict=True) if not isinstance(body, str) else None
        if not isinstance(body, sp.Expr) or not variables:
            raise InputError("Average takes a SymPy expression and its variable: Average(f, t).")
        if any(map(is_random, variables)):
            return _over_laws(in_scalars(body), _with_parents(body, variables))
        for variable in variables:
            if not isinstance(variable, sp.Symbol):
                raise InputError(f"Average runs over a symbol, not over {variable}.")
            if variable in body.free_symbols:
                body = sp.Expr.__new__(cls, body, variable)
        return body

    def density(self, at: sp.Expr) -> sp.Expr:
        return phi(at)

    def doit(self, positive: Positive = (), **hints: object) -> sp.Expr:
        """The closed form of each term that has one, given some expressions that are `positive`.

        >>> import sympy as sp
        >>> from replica import Average
        >>> t = sp.Symbol("t")
        >>> Average(t**4, t).doit()
        3
        """
        closed, rest = [], []
        for term in sp.Add.make_args(self.body.doit(**hints)):
            mean = closed_mean(term, self.variable, sp.S.Zero, sp.S.One, positive)
            rest.append(term) if mean is None else closed.append(mean)
        return sp.Add(*closed) + self.with_body(sp.Add(*rest))

    def _latex(self, printer: Printer) -> str:
        t = printer._print(self.variable)
        return rf"\left[\int\! D{t}\, {self._latex_body(printer)}\right]"


def _with_parents(body: sp.Expr, variables: tuple[sp.Expr, ...]) -> list[sp.Expr]:
    """The variables of an average, innermost first, each inside those that its law depends on."""
    named = []
    for variable in variables:
        if is_random(variable) and not hasattr(variable, "pspace"):
            whole = ", ".join(map(str, random_variables(variable)))
            raise InputError(f"Average runs over whole variables: name {whole}, not {variable}.")
        named += standard_normals(variable) or [in_scalars(variable)]
    order = list(named)
    for variable in filter(is_random, named):
        for parent in reversed(random_variables(distribution_of(variable))):
            order = [*(other for other in order if other != parent), parent]
    for held in filter(is_random, in_scalars(body).free_symbols - {*named}):
        if {*random_variables(held)} & {*order}:
            raise InputError(
                f"{held} is not independent of the variables of this average: name it among them."
            )
    return order


def _over_laws(body: sp.Expr, variables: list[sp.Expr]) -> sp.Expr:
    """The mean over these variables, the last outermost, some of which are of `sympy.stats`."""
    if not variables:
        return body
    *inner, outer = variables
    if not is_random(outer):
        return Average(_over_laws(body, inner), outer)

    def given(value: sp.Expr) -> sp.Expr:
        rule = {outer: value}
        return _over_laws(body.xreplace(rule), [variable.xreplace(rule) for variable in inner])

    # A discrete parent may decide how many values its child takes.
    outcomes = outcomes_of(distribution_of(outer))
    if outcomes and any(variable.has(outer) for variable in inner):
        return sp.Add(*(chance * given(value) for value, chance in outcomes))
    plain = sp.Dummy(outer.symbol.name)
    return expectation(given(plain), plain, Distribution.of(outer))


class Area(Integrated):
    """Area(f, x, lower, upper) is ∫ f dx. Unlike `sympy.Integral`, it minds jumps in f."""

    operator = "∫{ends} d{x}"

    def __new__(cls, body: sp.Expr, x: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
        if body == 0:
            return sp.S.Zero
        return sp.Expr.__new__(cls, sp.S(body), x, sp.S(lower), sp.S(upper))

    @property
    def lower(self) -> sp.Expr:
        return self.args[2]

    @property
    def upper(self) -> sp.Expr:
        return self.args[3]

    def density(self, at: sp.Expr) -> sp.Expr:
        def past(end: sp.Expr, above: sp.Expr | int, below: sp.Expr | int) -> sp.Expr:
            return Switch(-end if end.is_infinite else at - end, above, below)

        return past(self.lower, past(self.upper, 0, 1), past(self.upper, -1, 0))

    def _eval_rewrite_as_Integral(self, *args: sp.Expr, **hints: object) -> sp.Expr:
        return sp.Integral(self.body, self.args[1:])

    def _latex(self, printer: Printer) -> str:
        x, lower, upper = map(printer._print, self.args[1:])
        return rf"\left[\int_{{{lower}}}^{{{upper}}}\! d{x}\, {self._latex_body(printer)}\right]"


def gaussian_mean(
    f: sp.Expr,
    x: sp.Symbol,
    mean: sp.Expr,
    variance: sp.Expr,
    positive: Positive = (),
    over: str = "z",
) -> sp.Expr:
    """The mean of f over x ~ N(mean, variance): closed if possible, else an `Average`."""
    if variance == 0:
        return f.xreplace({x: mean})
    closed = closed_mean(f, x, mean, variance, positive)
    if closed is not None:
        return closed
    z, f = fresh(over, f, mean, variance), at_breakpoints(f, x, positive)[0]
    return Average(f.xreplace({x: mean + root(variance, positive) * z}), z)


def fresh(name: str, *beside: sp.Expr) -> sp.Symbol:
    """A symbol of this name, or a variation of it, that occurs in none of these expressions."""
    taken = {symbol.name for expr in beside for symbol in expr.atoms(sp.Symbol)}
    names = (f"{name}{index or ''}" for index in range(len(taken) + 1))
    return sp.Symbol(next(candidate for candidate in names if candidate not in taken))


def expectation(
    expr: sp.Expr, variable: sp.Symbol, distribution: Distribution, positive: Positive = ()
) -> sp.Expr:
    """The mean of `expr` when `variable` has this distribution."""
    if variable not in expr.free_symbols:
        return expr
    return sp.Add(
        *(c.weight * component_mean(expr, variable, c, positive) for c in distribution.components)
    )


def conditional(
    xs: Sequence[sp.Symbol], centre: sp.Matrix, covariance: sp.Matrix
) -> list[tuple[sp.Symbol, sp.Expr, sp.Expr]]:
    """One or two Gaussians, the last first, each with its mean and variance given the first."""
    first = xs[0], centre[0], covariance[0, 0]
    if len(xs) == 1:
        return [first]
    slope = covariance[0, 1] / covariance[0, 0] if covariance[0, 1] != 0 else sp.S.Zero
    variance = covariance[1, 1] - slope * covariance[0, 1]
    return [(xs[1], centre[1] + slope * (xs[0] - centre[0]), variance), first]


def component_mean(
    expr: sp.Expr, variable: sp.Symbol, component: Component, positive: Positive = ()
) -> sp.Expr:
    if isinstance(component, Atom):
        return expr.xreplace({variable: component.value})
    if isinstance(component, Gaussian):
        return gaussian_mean(expr, variable, component.mean, component.deviation**2, positive, "s")
    x = fresh("x", expr, component.pdf, component.shift, component.scale)
    body = expr.xreplace({variable: component.shift + component.scale * x})
    density = component.pdf.xreplace({X: x})
    if component.upper - component.lower == sp.oo and _is_gaussian(density, x, positive):
        # A piece of a Gaussian, such as the half-normal law.
        inside = Area(sp.S.One, x, component.lower, component.upper).density(x)
        if (found := gaussian_integral(inside * density * body, x, positive)) is not None:
            return found
    return Area(switched(density * body), x, component.lower, component.upper)


def _is_gaussian(f: sp.Expr, x: sp.Symbol, positive: Positive) -> bool:
    """Whether a product has an exponential factor that is known to fall as exp(-c·x²)."""
    exponents = (g.args[0] for g in sp.Mul.make_args(f) if isinstance(g, sp.exp))
    return sign_of(sp.expand(sp.Add(*exponents).diff(x, 2)), positive) == -1


def gaussian_integral(f: sp.Expr, x: sp.Symbol, positive: Positive) -> sp.Expr | None:
    """∫ f dx over the whole line, if f is made of pieces of Gaussians and the integral closes."""
    relative = switched(f) * sp.exp(x**2 / 2) * sp.sqrt(2 * sp.pi)
    return closed_mean(relative, x, sp.S.Zero, sp.S.One, positive)


def in_primitives(expr: sp.Expr) -> sp.Expr:
    """`expr` with `Area` for integrals, `Switch` for kinks, and finite sums written out."""

    def area(integral: sp.Integral) -> sp.Expr:
        body = integral.function
        for limits in integral.limits:
            if len(limits) != 3:
                raise InputError(f"{integral} needs both its limits.")
            body = Area(body, *limits)
        return body

    if expr.has(sp.Sum, sp.Derivative, sp.Subs):
        expr = expr.replace(
            lambda part: isinstance(part, sp.Sum | sp.Derivative | sp.Subs),
            lambda part: (isinstance(part, sp.Sum) and long_sum(part)) or part.doit(deep=False),
        )
    if expr.has(sp.re):
        # SymPy writes |exp(x)| as exp(re(x)), and every symbol here is real.
        expr = expr.replace(sp.re, lambda x: x if x.is_Symbol else sp.re(x))
        expr = expr.replace(sp.im, lambda x: sp.S.Zero if x.is_Symbol else sp.im(x))
    if expr.has(sp.Integral):
        expr = expr.replace(lambda part: isinstance(part, sp.Integral), area)
    return switched(expr, frozenset())
