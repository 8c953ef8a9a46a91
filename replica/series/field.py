"""The exact coefficients of a series: rational functions, in FLINT, of whatever turns up.

Each constant, symbol or function value becomes a generator when it is first met. A root is a
generator with a relation. SymPy's own `series` and `simplify` are far too slow for this.
"""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from replica.errors import UnsupportedError
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.average import Integrated

Polynomial = Any

_HIGHEST_FACTORED = 2000


class OutOfGeneratorsError(Exception):
    """The field has too few generators: start again with a larger one."""


def masked_exponentials(expr: sp.Basic) -> dict[sp.Expr, sp.Symbol]:
    """SymPy takes exp(p/q) for a polynomial of degree p, however large that is."""
    calls = (call for call in expr.atoms(sp.exp) if call.exp.is_Rational and abs(call.exp.p) > 20)
    return {call: sp.Dummy(positive=True) for call in calls}


class Element:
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
    """`sample` has a typical value of each symbol, by which signs are told.

    Symbols in `unsigned` may have either sign, so no root is ever taken of them.
    """

    def __init__(
        self, size: int, sample: Mapping[sp.Symbol, sp.Expr], unsigned: set[sp.Symbol]
    ) -> None:
        self.sample, self.unsigned = dict(sample), set(unsigned)
        self.context = fmpq_mpoly_ctx.get(("g", size), "lex")
        self.generators = self.context.gens()
        self._unit = self.context.constant(1)
        self.zero, self.one = self.number(0), self.number(1)
        self.has_integrated = False
        """Whether terms were integrated that are no polynomials, and so may hide a layer."""
        self.meanings: dict[int, sp.Expr] = {}
        self._known: dict[sp.Expr, Element] = {}
        self._relations: list[tuple[int, int, Polynomial]] = []
        # With 1/√π as the generator, Gaussian integrals are polynomials.
        self._known[sp.pi] = self._generator(1 / sp.sqrt(sp.pi)) ** -2

    def number(self, value: Fraction | int) -> Element:
        return Element(self, self._unit * fmpq(value.numerator, value.denominator), self._unit)

    def _generator(self, meaning: sp.Expr) -> Element:
        # Later generators lead in the monomial order, so that division reduces a root's powers.
        index = len(self.generators) - 1 - len(self.meanings)
        if index < 0:
            raise OutOfGeneratorsError
        self.meanings[index] = meaning
        return Element(self, self.generators[index], self._unit)

    # Arithmetic

    def dot(self, pairs: list[tuple[Element, Element]]) -> Element:
        """The sum of products, reduced once."""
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
        """With square roots cleared from the denominator, so that equal numbers look equal."""
        numerator, denominator = self._reduced(numerator), self._reduced(denominator)
        if denominator.is_zero():
            raise ZeroDivisionError
        for index, degree, _ in self._relations:
            if degree == 2 and denominator.degrees()[index]:
                conjugate = denominator - 2 * self.generators[index] * denominator.derivative(index)
                numerator, denominator = (
                    self._reduced(p * conjugate) for p in (numerator, denominator)
                )
        return self._lowest(numerator, denominator)

    def _reduced(self, polynomial: Polynomial) -> Polynomial:
        for _, _, relation in self._relations:
            polynomial = polynomial % relation
        return polynomial

    def _lowest(self, numerator: Polynomial, denominator: Polynomial) -> Element:
        if not denominator.is_one():
            shared = numerator.gcd(denominator) * denominator.leading_coefficient()
            numerator, denominator = numerator / shared, denominator / shared
        return Element(self, numerator, denominator)

    def root(self, element: Element, degree: int) -> Element:
        """The positive root, taken factor by factor so that the generators stay independent."""
        result, rest, constant = self.one, self.one, Fraction(1)
        for polynomial, side in ((element.numerator, 1), (element.denominator, -1)):
            content, factors = polynomial.factor()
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
        if exponent.denominator == 1:
            return Element(self, base, self._unit) ** exponent
        meaning = sp.Pow(
            self._expression(base), sp.Rational(1, exponent.denominator), evaluate=False
        )
        if meaning not in self._known:
            self._known[meaning] = root = self._generator(meaning.doit(deep=False))
            relation = root.numerator**exponent.denominator - base
            self._relations.insert(0, (min(self.meanings), exponent.denominator, relation))
        return self._known[meaning] ** exponent.numerator

    def _evident_sign(self, polynomial: Polynomial) -> int | None:
        expr = self._expression(polynomial)
        mixed = len({coefficient > 0 for coefficient in polynomial.coeffs()}) > 1
        # A symbol with no sample is a variable of integration, and takes both signs.
        unsigned = any(s in self.unsigned or s not in self.sample for s in expr.free_symbols)
        if unsigned or (mixed and expr.free_symbols):
            return None
        return 1 if expr.is_positive or self.typical(expr) > 0 else -1

    def sign(self, element: Element) -> int | None:
        """+1 or -1, if it is the same for all values of the symbols."""
        sign = 1
        for polynomial in (element.numerator, element.denominator):
            content, factors = polynomial.factor()
            signs = [self._evident_sign(factor) for factor, count in factors if count % 2]
            if None in signs:
                return None
            sign *= (1 if content > 0 else -1) * (-1) ** signs.count(-1)
        return sign

    def typical(self, expr: sp.Expr) -> float:
        return float(evaluate([expr.xreplace(self.sample)], 6)[0].value)

    # To and from SymPy

    def element(self, expr: sp.Expr) -> Element:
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
        return self._generator(expr)

    def expression(self, element: Element) -> sp.Expr:
        return self._expression(element.numerator) / self._expression(element.denominator)

    def factored(self, element: Element) -> sp.Expr:
        """As a product, for a reader."""
        parts = []
        for polynomial, side in ((element.numerator, 1), (element.denominator, -1)):
            huge = polynomial.total_degree() > _HIGHEST_FACTORED
            content, factors = (fmpq(1), [(polynomial, 1)]) if huge else polynomial.factor()
            parts.append(sp.Rational(int(content.p), int(content.q)) ** side)
            for factor, count in factors:
                masks = masked_exponentials(written := self._expression(factor))
                shared = sp.factor_terms(written.xreplace(masks), fraction=True)
                parts.append(shared.xreplace({m: e for e, m in masks.items()}) ** (side * count))
        return sp.Mul(*parts)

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
        degrees = element.numerator.degrees(), element.denominator.degrees()
        present = (m for k, m in self.meanings.items() if any(d[k] > 0 for d in degrees))
        bound = (part for meaning in present for part in sp.ordered(meaning.atoms(Integrated)))
        return [part for part in bound if part.free_symbols <= self.sample.keys()]

    def depending_on(self, variable: sp.Symbol) -> list[int]:
        return [k for k, meaning in self.meanings.items() if variable in meaning.free_symbols]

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

    def separated(self, element: Element, variable: sp.Symbol) -> Iterator[tuple[Element, sp.Expr]]:
        """`element` as a sum of constants, each times an expression in `variable`."""
        varying = set(self.depending_on(variable))
        below, written = self._unit, sp.S.One
        for factor, count in element.denominator.factor()[1]:
            if any(factor.degrees()[k] for k in varying):
                below *= factor**count
                written *= self._expression(factor) ** int(count)
        groups: dict[tuple[int, ...], dict[tuple[int, ...], Any]] = {}
        for monomial, coefficient in element.numerator.terms():
            fixed = tuple(0 if k in varying else e for k, e in enumerate(monomial))
            moving = tuple(e if k in varying else 0 for k, e in enumerate(monomial))
            groups.setdefault(fixed, {})[moving] = coefficient
        for fixed, terms in groups.items():
            above = self.context.from_dict(terms)
            lead = above.leading_coefficient()
            constant = self.quotient(
                self.context.from_dict({fixed: lead}), element.denominator / below
            )
            yield constant, self._expression(above / lead) / written
