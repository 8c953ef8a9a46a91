"""The exact coefficients of a series: rational functions, in FLINT, of whatever turns up.

Each constant, symbol or function value becomes a generator when it is first met. A root is a
generator with a relation. SymPy's own `series` and `simplify` are far too slow for this.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import TypeAlias, TypeVar

import sympy as sp
from flint import arb, fmpq, fmpq_mpoly, fmpq_mpoly_ctx

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.balls import precision
from replica.series.algebra.setting import NoSeriesError, Setting
from replica.symbolic.average import Integrated
from replica.symbolic.binding import Binding, Implicit, free_in, outermost
from replica.symbolic.functions import H, phi

# A polynomial of a higher total degree is shown unfactored.
_HIGHEST_FACTORED = 2000
# An element with more terms than this may be replaced by a name.
_LONG = 8
# A numerator with fewer terms than this is factored for a reader.
_SHORT_ENOUGH_TO_FACTOR = 200
# The numbers of generators that are tried in turn, since FLINT fixes them in advance.
_SIZES = (24, 64, 160, 500)
# Beyond this argument, evaluation cannot be trusted to show that cosh² - sinh² = 1.
_HUGE_ARGUMENT = 10
# The last digits of a measured generator that are taken as its error.
_DOUBTFUL_DIGITS = 2


Polynomial: TypeAlias = fmpq_mpoly
Monomial = tuple[int, ...]


Result = TypeVar("Result")


class OutOfGeneratorsError(Exception):
    """The field has too few generators: start again with a larger one."""


def masks_of(expr: sp.Basic) -> dict[sp.Expr, sp.Symbol]:
    """A dummy symbol for each part of `expr` that must be hidden from SymPy's algebra.

    SymPy takes exp(p/q) for a polynomial of degree p, however large that is, and would rewrite the
    inside of an integral.
    """
    calls = (call for call in expr.atoms(sp.exp) if call.exp.is_Rational and abs(call.exp.p) > 20)
    masks = {call: sp.Dummy(positive=True) for call in calls}
    return masks | {part: sp.Dummy() for part in outermost(expr, Binding | Implicit)}


def with_room(setting: Setting, work: "Callable[[Field], Result]") -> Result:
    """The result of `work` in the smallest field that has enough generators for it."""
    for size in _SIZES:
        with suppress(OutOfGeneratorsError):
            return work(Field(size, setting))
    raise NoSeriesError("its coefficients hold too many different constants")


def _factor(polynomial: Polynomial) -> tuple[fmpq, list[tuple[Polynomial, int]]]:
    """The factors of a polynomial, without splitting c - 1 just because √c is a generator."""
    if polynomial.is_constant():
        return polynomial.factor()
    monomial = polynomial.term_content()
    deflated, strides = (polynomial / monomial).deflation()
    content, factors = deflated.factor()
    inflated = [(factor.inflate([n or 1 for n in strides]), count) for factor, count in factors]
    return content, [*monomial.factor()[1], *inflated]


class Element:
    """A member of a `Field`: a quotient of two polynomials in its generators."""

    __slots__ = ("denominator", "field", "numerator")

    def __init__(self, field: "Field", numerator: Polynomial, denominator: Polynomial) -> None:
        self.field, self.numerator, self.denominator = field, numerator, denominator

    def __bool__(self) -> bool:
        return not self.numerator.is_zero()

    def __neg__(self) -> "Element":
        return Element(self.field, -self.numerator, self.denominator)

    def __add__(self, other: "Element") -> "Element":
        return self.field.dot([(self, self.field.one), (other, self.field.one)])

    def __sub__(self, other: "Element") -> "Element":
        return self + -other

    def __mul__(self, other: "Element | Fraction | int") -> "Element":
        if isinstance(other, Element):
            return self.field.dot([(self, other)])
        scale = fmpq(other.numerator, other.denominator)
        return Element(self.field, self.numerator * scale, self.denominator)

    def inverse(self) -> "Element":
        return self.field.quotient(self.denominator, self.numerator)

    def __pow__(self, exponent: Fraction | int) -> "Element":
        base = self if exponent.denominator == 1 else self.field.root(self, exponent.denominator)
        base, count = base if exponent > 0 else base.inverse(), abs(exponent.numerator)
        return self.field.quotient(base.numerator**count, base.denominator**count)


class Field:
    """The rational functions of some generators, which are added as expressions are converted.

    `setting` tells the signs of elements, and the zeros that their form does not show.
    """

    def __init__(self, size: int, setting: Setting) -> None:
        self.setting = setting
        self.context = fmpq_mpoly_ctx.get(("g", size), "lex")
        self.generators = self.context.gens()
        self._unit = self.context.constant(1)
        self.zero, self.one = self.number(0), self.number(1)
        self.has_integrated = False
        """Whether terms were integrated that are no polynomials, and so may hide a layer."""
        self.lattice = 0
        """The greatest common divisor of all the exponents of series that have turned up."""
        self.meanings: dict[int, sp.Expr] = {}
        self._opaque: set[int] = set()
        self._doubtful: set[int] = set()
        self._known: dict[sp.Expr, Element] = {}
        self._relations: list[tuple[int, int, Polynomial]] = []
        self._finest: dict[str, tuple[int, Polynomial]] = {}
        self._radicands: dict[str, tuple[Polynomial, int]] = {}
        # With 1/√π as the generator, Gaussian integrals are polynomials.
        self._known[sp.pi] = self._generator(1 / sp.sqrt(sp.pi)) ** -2

    def number(self, value: Fraction | int) -> Element:
        return Element(self, self._unit * fmpq(value.numerator, value.denominator), self._unit)

    def _generator(self, meaning: sp.Expr) -> Element:
        """A new generator that stands for this expression."""
        # Later generators lead in the monomial order, so that division reduces a root's powers.
        index = len(self.generators) - 1 - len(self.meanings)
        if index < 0:
            raise OutOfGeneratorsError
        self.meanings[index] = meaning
        self._opaque.update([index] if meaning.has(Binding, Implicit) else [])
        is_doubtful = index in self._opaque or (self.setting.is_wary and meaning.has(sp.Function))
        self._doubtful.update([index] * is_doubtful)
        return Element(self, self.generators[index], self._unit)

    # Arithmetic

    def dot(self, pairs: list[tuple[Element, Element]]) -> Element:
        """The sum of the products of these pairs, reduced to lowest terms only once."""
        numerator, denominator = self.zero.numerator, self._unit
        for a, b in pairs:
            top = a.numerator * b.numerator
            if not (a.denominator.is_one() and b.denominator.is_one() and denominator.is_one()):
                bottom = a.denominator * b.denominator
                shared = bottom.gcd(denominator)
                top, missing = top * (denominator / shared), bottom / shared
                numerator, denominator = numerator * missing, denominator * missing
            numerator = numerator + top
        return self._lowest(self._reduced(numerator), denominator)

    def quotient(self, numerator: Polynomial, denominator: Polynomial) -> Element:
        """The element for a quotient of polynomials.

        Square roots are cleared from the denominator, so that equal numbers look equal.
        """
        numerator, denominator = self._reduced(numerator), self._reduced(denominator)
        if denominator.is_zero():
            raise ZeroDivisionError
        for index, degree, _ in self._relations:
            if degree == 2 and denominator.degrees()[index]:
                conjugate = denominator - 2 * self.generators[index] * denominator.derivative(index)
                if self._may_vanish_under_an_integral(conjugate / conjugate.gcd(denominator)):
                    continue
                numerator, denominator = (
                    self._reduced(p * conjugate) for p in (numerator, denominator)
                )
        return self._lowest(numerator, denominator)

    def _may_vanish_under_an_integral(self, factor: Polynomial) -> bool:
        """Whether a factor holds a variable of integration.

        Such a factor, put above and below the line, would give each term a pole of its own.
        """
        return any(self.setting.is_running(self.meanings[k]) for k in self._present(factor))

    def _reduced(self, polynomial: Polynomial) -> Polynomial:
        """A polynomial modulo the relations among the generators."""
        degrees = polynomial.degrees() if self._relations else ()
        for index, degree, relation in self._relations:
            if degrees[index] >= degree:
                polynomial = polynomial % relation
                degrees = polynomial.degrees()
        return polynomial

    def _lowest(self, numerator: Polynomial, denominator: Polynomial) -> Element:
        """The element for a quotient, in lowest terms and with a monic denominator."""
        if not denominator.is_one():
            shared = numerator.gcd(denominator) * denominator.leading_coefficient()
            numerator, denominator = numerator / shared, denominator / shared
        return Element(self, numerator, denominator)

    def root(self, element: Element, degree: int) -> Element:
        """The positive root, taken factor by factor so that the generators stay independent."""
        result, rest, constant = self.one, self.one, Fraction(1)
        for polynomial, side in ((element.numerator, 1), (element.denominator, -1)):
            content, factors = _factor(polynomial)
            constant *= Fraction(int(content.p), int(content.q)) ** side
            for factor, count in factors:
                sign = self._evident_sign(factor)
                if sign is None:
                    rest *= Element(self, factor, self._unit) ** (side * count)
                else:
                    constant *= sign**count
                    result *= self._power_of(factor * sign, Fraction(side * int(count), degree))
        if rest is not self.one:
            rest, constant = rest * (1 if constant > 0 else -1), abs(constant)
            inside = rest.numerator * rest.denominator ** (2 * degree - 1)
            square = Element(self, rest.denominator**2, self._unit)
            result *= self._power_of(inside, Fraction(1, degree)) * square.inverse()
        if constant < 0:
            raise UnsupportedError("The expansion takes the root of a negative number.")
        for prime, count in sp.factorrat(sp.Rational(constant)).items():
            result *= self._power_of(self._unit * int(prime), Fraction(int(count), degree))
        return result

    def _power_of(self, base: Polynomial, exponent: Fraction) -> Element:
        """A rational power of a polynomial, with a new generator for its root if need be."""
        if exponent.denominator == 1:
            return Element(self, base, self._unit) ** exponent
        # All roots of one base are powers of its finest, or they would not cancel.
        key = str(base)
        if key in self._radicands:
            base, degree = self._radicands[key]
            return self._power_of(base, exponent / degree)
        degree, finest = self._finest.get(key, (1, base))
        if (finer := math.lcm(degree, exponent.denominator)) > degree:
            whole, share = self._expression(base), sp.Rational(1, finer)
            meaning = sp.exp(whole.exp * share) if isinstance(whole, sp.exp) else whole**share
            root = self._generator(meaning).numerator
            step = finer // degree
            self._relations.insert(0, (min(self.meanings), step, root**step - finest))
            self._finest[key], self._radicands[str(root)] = (finer, root), (base, finer)
        finer, root = self._finest[key]
        return Element(self, root, self._unit) ** (exponent * finer)

    def _evident_sign(self, polynomial: Polynomial) -> int | None:
        mixed = len({coefficient > 0 for coefficient in polynomial.coeffs()}) > 1
        return self.setting.sign(self._expression(polynomial), mixed)

    def sign(self, element: Element) -> int | None:
        """The sign of an element, or None if that depends on the values of the symbols."""
        sign = 1
        for polynomial in (element.numerator, element.denominator):
            content, factors = _factor(polynomial)
            signs = [self._evident_sign(factor) for factor, count in factors if count % 2]
            if None in signs:
                return None
            sign *= (1 if content > 0 else -1) * (-1) ** signs.count(-1)
        return sign

    def is_opaque(self, element: Element) -> bool:
        """Whether an element holds a generator that may obey relations unknown to the field."""
        return bool(self._doubtful) and not self._doubtful.isdisjoint(
            self._present(element.numerator)
        )

    def vanishes(self, element: Element) -> bool:
        """Whether an element is zero.

        Integrals and roots obey relations that no polynomial shows, so an element that holds them
        is evaluated. One that cannot be evaluated closely enough is kept, as if it were not zero.
        """
        if not self.is_opaque(element):
            return not element
        present = self._present(element.numerator)
        if any(self.setting.is_running(self.meanings[k]) for k in present):
            return False
        terms = [([int(m[k]) for k in present], c) for m, c in element.numerator.terms()]
        meanings = [self.meanings[k] for k in present]
        for closely in (False, True):
            hidden = self.setting.hidden_digits(sp.Tuple(*meanings)) if closely else None
            measured = [self.setting.measured(meaning, hidden) for meaning in meanings]
            if None in measured:
                return False
            # Each generator is a ball of its error, in which a relation must leave room for zero.
            with precision(256 + 4 * (hidden or 0)):
                balls = [
                    arb(fmpq(v.p, v.q)) * arb(1, arb(10) ** (_DOUBTFUL_DIGITS - n))
                    for v, n in filter(None, measured)
                ]
                products = (math.prod(map(pow, balls, m), start=arb(c)) for m, c in terms)
                if not sum(products, arb(0)).contains(0):
                    return False
        return True

    def relate(self, zero: sp.Expr) -> None:
        """Uses `zero` = 0, which defines a constant, to eliminate another generator."""
        polynomial = self.element(zero).numerator
        degrees = polynomial.degrees()
        linear = [k for k in self._present(polynomial) if degrees[k] == 1]
        spare = [
            k
            for k in linear
            if k in self._opaque and isinstance(self.meanings[k], Integrated | sp.Function)
        ]
        if spare and self.meanings[index := min(spare)] in self._known:
            slope = polynomial.derivative(index)
            value = self.quotient(self.generators[index] * slope - polynomial, slope)
            stale = [
                e
                for e, k in self._known.items()
                if index in self._present(k.numerator * k.denominator)
            ]
            self._known = {e: known for e, known in self._known.items() if e not in stale}
            self._known[self.meanings[index]] = value

    def is_unwieldy(self, element: Element) -> bool:
        """Whether an element is long, and would only grow since its generators never cancel."""
        parts = element.numerator, element.denominator
        long = sum(map(len, parts)) > _LONG
        present = {k for part in parts for k in self._present(part)}
        tails = {k for k in present if isinstance(m := self.meanings[k], H | phi) and m.is_number}
        return long and len(self._opaque & present | tails) > 2

    def _present(self, polynomial: Polynomial) -> list[int]:
        """The indices of the generators that occur in a polynomial."""
        degrees = polynomial.degrees()
        return [k for k in self.meanings if degrees[k] > 0]

    # To and from SymPy

    def element(self, expr: sp.Expr) -> Element:
        """The element for a SymPy expression."""
        if expr not in self._known:
            self._known[expr] = self._new_element(expr)
        return self._known[expr]

    def _new_element(self, expr: sp.Expr) -> Element:
        if expr.is_Rational:
            return self.number(Fraction(expr.p, expr.q))
        if expr in (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I):
            raise ZeroDivisionError
        if expr.is_Add:
            return self.dot([(self.element(term), self.one) for term in expr.args])
        if expr.is_Mul:
            result = self.one
            for factor in expr.args:
                result *= self.element(factor)
            return result
        if isinstance(expr, sp.Abs) and (sign := self.sign(self.element(expr.args[0]))):
            return self.element(expr.args[0]) * sign
        base, exponent = expr.as_base_exp()
        if exponent.is_Rational and exponent != 1:
            return self.element(base) ** Fraction(exponent.p, exponent.q)
        exponent = sp.expand(exponent)
        if exponent.is_Add:
            result = self.one
            for term in exponent.args:
                result *= self.element(base**term)
            return result
        scale, rest = exponent.as_coeff_Mul()
        if scale != 1:
            return self.element(base**rest) ** Fraction(scale.p, scale.q)
        if isinstance(expr, sp.log) and expr.args[0].is_Rational and not expr.args[0].is_prime:
            primes = sp.factorrat(expr.args[0]).items()
            return self.element(sp.Add(*(count * sp.log(prime) for prime, count in primes)))
        if isinstance(expr, sp.sinh | sp.cosh | sp.tanh) and sp.exp(expr.args[0]).is_Rational:
            return self.element(expr.rewrite(sp.exp))
        if not self.setting.is_running(expr):
            if isinstance(expr, sp.sinh) and (expr.has(Implicit) or self.setting.is_trial(expr)):
                # The slope of ln cosh is then tanh alone.
                return self.element(sp.tanh(*expr.args)) * self.element(sp.cosh(*expr.args))
            if isinstance(expr, H) and H(-expr.args[0]) in self._known:
                return self.one - self._known[H(-expr.args[0])]
            if (expr.is_Symbol or isinstance(expr, Implicit)) and expr.is_positive:
                # Its roots are then powers of the generator, and need no relation.
                return self._generator(expr ** sp.Rational(1, 12)) ** 12
        generator = self._generator(expr)
        if (
            isinstance(expr, sp.sinh | sp.cosh)
            and expr.is_number
            and not expr.has(Binding, Implicit)
        ):
            self._relate_hyperbolic(expr, generator.numerator)
        return generator

    def _relate_hyperbolic(self, expr: sp.Expr, generator: Polynomial) -> None:
        """Adds the relation cosh² - sinh² = 1, which no evaluation shows where both are huge."""
        (x,), is_cosh = expr.args, isinstance(expr, sp.cosh)
        partner = self._known.get(sp.sinh(x) if is_cosh else sp.cosh(x))
        if partner is not None and abs(x) > _HUGE_ARGUMENT:
            relation = generator**2 - partner.numerator**2 - (1 if is_cosh else -1)
            self._relations.insert(0, (min(self.meanings), 2, relation))

    def expression(self, element: Element) -> sp.Expr:
        """The SymPy expression for an element."""
        return self._expression(element.numerator) / self._expression(element.denominator)

    def factored(self, element: Element) -> sp.Expr:
        """The SymPy expression for an element as a product of factors, for a reader."""
        parts = []
        for polynomial, side in ((element.numerator, 1), (element.denominator, -1)):
            huge = polynomial.total_degree() > _HIGHEST_FACTORED
            content, factors = (fmpq(1), [(polynomial, 1)]) if huge else _factor(polynomial)
            parts.append(sp.Rational(int(content.p), int(content.q)) ** side)
            for factor, count in factors:
                masks = masks_of(written := self._expression(factor))
                shared = sp.factor_terms(written.xreplace(masks), fraction=True)
                parts.append(shared.xreplace({m: e for e, m in masks.items()}) ** (side * count))
        return sp.Mul(*parts)

    def factors(self, element: Element) -> list[sp.Expr]:
        """The distinct factors of an element's numerator."""
        return [self._expression(factor) for factor, _ in _factor(element.numerator)[1]]

    def _expression(self, polynomial: Polynomial) -> sp.Expr:
        return sp.Add(
            *(
                sp.Mul(
                    sp.Rational(int(coefficient.p), int(coefficient.q)),
                    *(self.meanings[k] ** int(power) for k, power in enumerate(monomial) if power),
                )
                for monomial, coefficient in polynomial.terms()
            )
        )

    # Variables of integration

    def integrals(self, element: Element) -> list[sp.Expr]:
        """The outermost averages and integrals in `element`."""
        present = {*self._present(element.numerator), *self._present(element.denominator)}
        bound = (part for k in sorted(present) for part in outermost(self.meanings[k], Integrated))
        return [part for part in bound if part.free_symbols <= self.setting.sample.keys()]

    def depending_on(self, *variables: sp.Symbol) -> list[int]:
        """The indices of the generators that hold any of these variables."""
        return [k for k, m in self.meanings.items() if not free_in(m).isdisjoint(variables)]

    def holds(self, element: Element, variable: sp.Symbol) -> bool:
        """Whether an element depends on this variable."""
        present = {*self._present(element.numerator), *self._present(element.denominator)}
        return not present.isdisjoint(self.depending_on(variable))

    def powers(self, element: Element, variable: sp.Symbol) -> Iterator[tuple[int, Element]] | None:
        """The coefficient of each power of `variable`, or None if it is no polynomial in it."""
        degrees = element.numerator.degrees(), element.denominator.degrees()
        present = [k for k in self.depending_on(variable) if any(d[k] > 0 for d in degrees)]
        if not present:
            return iter([(0, element)])
        index = present[0]
        if len(present) > 1 or self.meanings[index] != variable or degrees[1][index]:
            return None

        def coefficients() -> Iterator[tuple[int, Element]]:
            rest = element.numerator
            for power in range(degrees[0][index] + 1):
                rest, constant = divmod(rest, self.generators[index])
                yield power, Element(self, constant, element.denominator)

        return coefficients()

    def separated(
        self, element: Element, *variables: sp.Symbol, apart: bool = False
    ) -> Iterator[tuple[Element, sp.Expr]]:
        """`element` as a sum of constants, each times an expression in the `variables`.

        With `apart`, the numerator of each expression is a single product.
        """
        varying = set(self.depending_on(*variables))
        below, written = self._unit, sp.S.One
        for factor, count in _factor(element.denominator)[1]:
            if any(factor.degrees()[k] for k in varying):
                below *= factor**count
                written *= self._expression(factor) ** int(count)
        groups: dict[Monomial, dict[Monomial, fmpq]] = {}
        for monomial, coefficient in element.numerator.terms():
            fixed = tuple(0 if k in varying else e for k, e in enumerate(monomial))
            moving = tuple(e if k in varying else 0 for k, e in enumerate(monomial))
            key, rest = (moving, fixed) if apart else (fixed, moving)
            groups.setdefault(key, {})[rest] = coefficient
        for key, terms in groups.items():
            single, many = self.context.from_dict({key: 1}), self.context.from_dict(terms)
            lead = many.leading_coefficient()
            constant, above = (many, single) if apart else (single * lead, many / lead)
            share = self.quotient(constant, element.denominator / below)
            yield share, self._expression(above) / written


def readable(element: Element) -> sp.Expr:
    """The SymPy expression for an element, factored unless it is too long for that."""
    is_short = element and len(element.numerator) < _SHORT_ENOUGH_TO_FACTOR
    return element.field.factored(element) if is_short else element.field.expression(element)
