"""The interface that every problem has, ready-made or a user's own."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, TypeVar

import sympy as sp

from replica.controls import Control, Given, Request, Values, by_name, read_request
from replica.digits import with_digits
from replica.errors import (
    InputError,
    NoSolutionError,
    PrecisionError,
    ReplicaError,
    UnsupportedError,
    estimated,
)
from replica.inputs import as_text, checked_digits, exact, whole_number
from replica.numerics.quadrature.failures import DivergentIntegralError
from replica.options import Options, checked_budget, checked_prove
from replica.phases.branches.optimum import optimum
from replica.phases.branches.transitions import transitions, with_capacity
from replica.phases.curves import curve
from replica.phases.diagrams import phase_diagram
from replica.phases.evolution import MOST_STEPS, evolution
from replica.phases.observables import (
    Formulas,
    Observables,
    Observe,
    at_controls,
    observed,
    require_known,
    stated,
)
from replica.phases.proving import with_proof
from replica.phases.solutions import NothingFoundError, chosen, solutions, statement_in_force
from replica.phases.sweep import Sweep
from replica.results.collections import Solutions
from replica.results.curve import Curve
from replica.results.diagram import PhaseDiagram
from replica.results.output.writing import FilePath
from replica.results.point import INCOMPLETE, Point
from replica.results.record import Origin
from replica.results.simulation import Simulation, Simulations
from replica.results.transition import Transitions
from replica.runtime.isolation import TakesTurns
from replica.runtime.progress import working
from replica.symbolic.equations import Equations
from replica.symbolic.smoothed import written_out
from replica.symbolic.statement import Statement

if TYPE_CHECKING:
    from replica.series.calls import Asked
    from replica.series.derivation import Derivation
    from replica.series.expansion import Expansion

Result = TypeVar("Result")
_USUAL_STEPS = 20
_EVOLVED_DIGITS = 8


def _warned(result: Result, notes: Iterable[str]) -> Result:
    for note in dict.fromkeys(note for note in notes if note.startswith(INCOMPLETE)):
        warnings.warn(note, stacklevel=4)
    return result


def _at_digits(compute: Callable[[Options], Result], options: Options, digits: int) -> Result:
    return compute(options.at(digits))


class Solvable(TakesTurns):
    """What a `Model` and a `Theory` share: all but `theory`, by which one gives the other."""

    name: ClassVar[str] = "model"
    """The name on the command line."""
    _usual_digits: tuple[int, ...] = (15, 9, 6)
    _curve_digits = 10
    _has_one_field = False
    """Whether its statements report the means of `_observables.of_examples`."""
    _usual_series: ClassVar[tuple[int, sp.Expr]] = (2, sp.S.Zero)
    """The order of a series, and where it is taken, unless a call says otherwise."""

    def __init__(
        self, structure: Mapping[str, object], controls: Sequence[Control], settings: Given
    ) -> None:
        declared = {control.name: control for control in controls}
        settings = by_name(settings)
        own = None if "observables" in declared else settings.pop("observables", None)
        self._observables = Observables.read(own)
        if self._observables.of_examples and not self._has_one_field:
            raise UnsupportedError(
                "This model's students have no single field h, so an observable cannot be a "
                "function of (y, h): write it in the values that a point reports."
            )
        request = read_request(declared, settings)
        if request.grids or request.intervals:
            raise InputError("A constructor takes single values: give a sweep to the call.")
        self._structure = dict(structure)
        self._controls = declared
        self._settings = {
            name: declared[name].checked(value) for name, value in by_name(settings).items()
        }

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"Models are immutable: make a new one to change {name}.")
        super().__setattr__(name, value)

    @property
    def controls(self) -> Mapping[str, Control]:
        """The parameters that a call can set, sweep or expand in."""
        return MappingProxyType(self._controls)

    # What a subclass says

    def _statements(self, values: Values) -> Sequence[Statement]:
        """The theories that may be in force, in order: the first that has a solution is.

        A control that is swept or left open has a symbol for its value. The statements keep
        their controls symbolic and are reused from call to call, since each is compiled once.
        """
        raise UnsupportedError(f"{self.name} is not defined by a theory in SymPy.")

    def _solutions(self, values: Values, options: Options) -> Iterable[Point]:
        """Every solution at these values, the physical one first."""
        origin = self._origin(values)
        return solutions(self._statements(values), values, options, origin)

    # The theory

    def _in_force(self, controls: Given | None, keywords: Given) -> Statement:
        values = self._request(controls, keywords).fixed
        return statement_in_force(self._statements(values), values).at(values)

    @property
    def free_entropy(self) -> sp.Expr:
        """ln Z per weight, as a function of the order parameters."""
        return written_out(self._in_force(None, {}).require("free_entropy"))

    @property
    def equations(self) -> Equations:
        """The saddle-point equations, as a sequence of SymPy equalities."""
        return self._in_force(None, {}).equations

    # Numbers

    def solve(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        start: Given | None = None,
        budget: object = None,
        prove: object = None,
        **keywords: object,
    ) -> Point:
        """The physical solution at one value of each control.

        Args:
            digits: the significant digits of every value, up to 2000. By default 15, or 9 or 6
                where those are out of reach.
            start: values of the order parameters. The solution that Newton's method reaches from
                them is returned, whether or not it dominates.
            budget: a factor for the effort of the search for other solutions.
            prove: whether to fill `enclosures` with bounds that are proved.
            **keywords: the controls, such as alpha=1. Numbers are exact: 0.1 is one tenth.

        Raises:
            NoSolutionError: if no stable solution is found.
            PrecisionError: if the digits cannot be established.

        >>> import sympy as sp
        >>> from replica.models import Perceptron
        >>> point = Perceptron().solve(alpha=1, digits=30)
        >>> point["q"]
        0.486263637016116488536550208810

        The error is arccos(q)/π, which SymPy can check:

        >>> point["eps_g"], (sp.acos(sp.Rational(str(point["q"]))) / sp.pi).evalf(30)
        (0.338359468421471586527155360347, 0.338359468421471586527155360347)

        A start reaches a state that does not dominate:

        >>> Perceptron(weights="binary").solve(alpha=1.3, start={"q": 0.7}).status
        'metastable'
        """
        options = self._options(keywords, budget, prove)
        values = self._numbers("solve", controls, keywords)
        if start is not None:
            options = options._replace(start={n: exact(v, n) for n, v in by_name(start).items()})
        solve = self._observing(
            partial(self._solve, values), lambda p, see: see(p, values), lambda p: p
        )
        found = self._to_digits("solve", digits, options, solve)
        try:
            found = with_proof(found, self._statements(values), values) if options.prove else found
        except PrecisionError as error:
            raise estimated(error, lambda: found) from None
        return _warned(found, found.notes)

    def _solve(self, values: Values, options: Options) -> Point:
        try:
            return chosen(self._solutions(values, options), options.start is not None)
        except NothingFoundError as error:
            raise with_capacity(error, self, values) from None

    def solutions(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        budget: object = None,
        prove: object = None,
        **keywords: object,
    ) -> Solutions:
        """All the coexisting solutions that are found, the dominant one first.

        It takes the arguments of `solve`, but for `start`.

        >>> from replica.models import Perceptron
        >>> found = Perceptron(weights="binary").solutions(alpha=1.3, digits=4)
        >>> [(point.status, point["eps_g"]) for point in found]
        [('dominant', 0), ('metastable', 0.2414), ('unstable', 0.07638)]
        """
        options = self._options(keywords, budget, prove)
        values = self._numbers("solutions", controls, keywords)
        every = self._observing(
            partial(self._every_solution, values),
            lambda points, see: tuple(see(point, values) for point in points),
            chain.from_iterable,
        )
        points = self._to_digits("solutions", digits, options, every)
        if options.prove:
            points = tuple(with_proof(p, self._statements(values), values) for p in points)
        return _warned(Solutions(self._origin(values), points), points[0].notes)

    def _every_solution(self, values: Values, options: Options) -> tuple[Point, ...]:
        return tuple(self._solutions(values, options))

    def curve(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        branches: bool = False,
        executor: Executor | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Curve:
        """The dominant solution along a grid of one control.

        Args:
            digits: as for `solve`, but 10 by default.
            branches: whether to keep the metastable and unstable solutions too.
            executor: a `concurrent.futures.Executor` or a Dask client, to share the work.
            budget: as for `solve`.
            **keywords: a list or an array for one control, and a number for each other.

        >>> from replica.models import Perceptron
        >>> Perceptron().curve(alpha=[0, 1, 10])["eps_g"].round(4)
        array([0.5   , 0.3384, 0.0615])

        A point that cannot be computed is left out, with a warning and its reason in `missing`.
        """
        options, request = self._options(keywords, budget), self._request(controls, keywords)
        request.expect("curve", grids=1)
        digits = checked_digits(self._curve_digits if digits is None else digits)

        def extended(found: Curve, see: Observe) -> Curve:
            values = self._sweep(request, options).values
            samples = (s._replace(point=see(s.point, values(s.value))) for s in found.samples)
            return replace(found, samples=tuple(samples), digits=digits)

        def trace(options: Options) -> Curve:
            return self._curve(self._sweep(request, options), branches, executor)

        found = self._observing(trace, extended, lambda c: c.names[1:])(options.at(digits))
        return _warned(found, (note for sample in found.samples for note in sample.point.notes))

    def _curve(self, sweep: Sweep, branches: bool, executor: Executor | None) -> Curve:
        return curve(sweep, branches, executor)

    def transitions(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int | None = None,
        budget: object = None,
        prove: object = None,
        **keywords: object,
    ) -> Transitions:
        """The transitions inside an interval of one control, in ascending order.

        Args:
            digits, budget, prove: as for `solve`.
            **keywords: a pair (lower, upper) for one control, and a number for each other.

        >>> from replica.models import Perceptron
        >>> jump, spinodal = Perceptron(weights="binary").transitions(alpha=(1, 2), digits=8)
        >>> jump
        first-order at alpha = 1.2446840 (equal free entropies)
        >>> spinodal.alpha
        1.4926318
        """
        options = self._options(keywords, budget, prove)
        request = self._request(controls, keywords)
        request.expect("transitions", intervals=1)
        found = self._to_digits("transitions", digits, options, partial(self._transitions, request))
        return _warned(found, found.notes)

    def _transitions(self, request: Request, options: Options) -> Transitions:
        return self._along(self._sweep(request, options), True)

    def _along(self, sweep: Sweep, detailed: bool) -> Transitions:
        return transitions(sweep, detailed)

    def phase_diagram(
        self,
        controls: Given | None = None,
        /,
        *,
        digits: int = 6,
        executor: Executor | None = None,
        budget: object = None,
        **keywords: object,
    ) -> PhaseDiagram:
        """The transitions in an interval of one control, traced along a grid of a second.

        Args:
            digits, executor, budget: as for `curve`.
            **keywords: a pair for the control that is searched, and a list for the second.

        >>> from replica.models import Perceptron
        >>> model = Perceptron(weights="binary", ansatz="annealed")
        >>> diagram = model.phase_diagram(alpha=(1, 1.6), T=[0, 0.2])
        >>> diagram.lines()["first-order", 0][0].round(3)
        array([1.448, 1.459])
        """
        options, request = self._options(keywords, budget), self._request(controls, keywords)
        request.expect("phase_diagram", grids=1, intervals=1)
        found = phase_diagram(self, request, options.at(checked_digits(digits)), executor)
        return _warned(found, found.notes)

    def optimize(
        self,
        observable: str | sp.Expr,
        controls: Given | None = None,
        /,
        *,
        over: Given,
        maximize: bool = False,
        digits: int | None = None,
        budget: object = None,
        **keywords: object,
    ) -> Point:
        """The point at which `observable` is least, as one control runs over an interval.

        Args:
            observable: the name of any value of a point, or a SymPy expression in such names.
            over: that control, with its interval. Its best value is among the point's own.
            maximize: whether to seek the greatest value instead.
            digits, budget: as for `solve`.

        The best decay of ridge regression is the variance of the noise:

        >>> from replica.models import LinearPerceptron
        >>> ridge = LinearPerceptron(alpha=2, noise=0.3)
        >>> ridge.optimize("eps_g", over={"decay": (0.01, 10)}, digits=8)["decay"]
        0.30000000
        """
        options = self._options(keywords, budget)
        intervals = {
            n: tuple(e) if isinstance(e, Iterable) else e for n, e in by_name(over).items()
        }
        request = self._request(by_name(controls, keywords), intervals)
        request.expect("optimize", intervals=1)

        def search(options: Options) -> Point:
            sweep = self._sweep(request, options)
            if formulas:
                values = sweep.values(sweep.control.symbol)
                sweep = sweep.stating(self._observed_statements(values, formulas))
            return self._best_point(sweep, name, maximize)

        name, formulas = self._observables.asked(observable)
        formulas = formulas or self._observables.of_values
        found = self._to_digits("optimize", digits, options, search)
        return _warned(found, found.notes)

    def _best_point(self, sweep: Sweep, observable: str, maximize: bool) -> Point:
        return optimum(sweep, observable, maximize)

    def evolve(
        self,
        controls: Given | None = None,
        /,
        *,
        steps: object = 20,
        digits: int | None = None,
        **keywords: object,
    ) -> Curve:
        """The state evolution of message passing, as a curve along `step`.

        It is for students from the teacher's posterior, or for a convex problem. Step 0 is the
        prior's mean, or for a minimum, weights that are all zero. If it ends in a state that does
        not dominate, a note says that the phase is hard.

        Args:
            steps: how many to take.
            digits: as for `solve`, but 8 by default.
            **keywords: the controls.

        >>> from replica.models import Perceptron
        >>> Perceptron().evolve(alpha=2, steps=2)["q"].round(5)
        array([0.     , 0.5601 , 0.67368])
        """
        values, count = (
            self._numbers("evolve", controls, keywords),
            whole_number(steps, "steps", 0, MOST_STEPS),
        )
        own = tuple(self._observables.of_examples)
        compute = partial(evolution, self._statements(values), values, count, own)

        def extended(found: Curve, see: Observe) -> Curve:
            samples = (sample._replace(point=see(sample.point, values)) for sample in found.samples)
            return replace(found, samples=tuple(samples), digits=found.samples[0].point.digits)

        def evolved(options: Options) -> Curve:
            return compute(options.digits, self._origin(values))

        observing = self._observing(evolved, extended, lambda found: found.names)
        return self._to_digits(
            "evolve", _EVOLVED_DIGITS if digits is None else digits, Options(0), observing
        )

    def series(
        self,
        observable: str | sp.Expr,
        controls: Given | None = None,
        /,
        *,
        order: object = None,
        at: object = None,
        control: str | sp.Symbol | None = None,
        digits: int | None = None,
        side: object = None,
        **keywords: object,
    ) -> sp.Expr:
        """What `expand` finds for the same arguments, as a SymPy expression with its `O` term.

        >>> import sympy as sp
        >>> from replica.models import Perceptron
        >>> Perceptron().series("eps_g", order=2)
        1/2 - 2*alpha/pi**2 - 4*alpha**2*(2 - pi)/pi**4 + O(alpha**3)
        >>> Perceptron().series("eps_g", order=1, at=sp.oo, digits=5)
        0.62466/alpha + O(alpha**(-2), (alpha, oo))
        """
        from replica.series.derivation import in_sympy

        given = by_name(controls, keywords)
        _, found = self._derived("series", observable, given, order, at, control, side, digits)
        return in_sympy(found.centre, found.terms, found.omitted, found.omitted_logs)

    def expand(
        self,
        observable: str | sp.Expr,
        controls: Given | None = None,
        /,
        *,
        order: object = None,
        at: object = None,
        control: str | sp.Symbol | None = None,
        digits: int | None = None,
        side: object = None,
        **keywords: object,
    ) -> "Expansion":
        """The exact expansion of a value about `control` = `at`. Its exponents are found.

        Args:
            observable: the name of any value of a point, or a SymPy expression in such names.
            order: the last exponent, which may be a fraction. By default 2.
            at: a number, oo or a transition. By default 0.
            control: the variable. By default the model's first, or that of the transition.
            digits: if given, the coefficients are evaluated.
            side: "above" or "below", needed only where the two differ.
            **keywords: values for the other controls. A SymPy symbol leaves one open.

        >>> from replica.models import Storage
        >>> Storage().expand("q", order=1, at=2, side="below")
        q = 1 − (2 − α)/4 + O((2 − α)^(3/2))
        """
        from replica.series.expansion import Expansion

        given = by_name(controls, keywords)
        asked, found = self._derived("expand", observable, given, order, at, control, side, digits)
        fixed = {name: v for name, v in asked.values.items() if name != asked.variable.name}
        domains = {v: self._controls[name] for name, v in fixed.items() if v.is_Symbol}
        return Expansion.of(
            self._origin(fixed),
            asked.observable,
            found,
            {symbol: (control.lower, control.upper) for symbol, control in domains.items()},
            partial(self._beside_series, asked),
        )

    def _derived(
        self,
        call: str,
        observable: str | sp.Expr,
        given: dict[str, object],
        order: object,
        at: object,
        control: str | sp.Symbol | None,
        side: object,
        digits: int | None,
    ) -> tuple["Asked", "Derivation"]:
        from replica.series import calls, derivation

        digits = None if digits is None else checked_digits(digits)
        order, at = (
            u if v is None else v for v, u in zip((order, at), self._usual_series, strict=True)
        )
        with working(call):
            name, formulas = self._observables.asked(observable)
            asked = calls.asked(self, name, given, order, at, control, side)
            if formulas:
                self._observed_statements(asked.values, formulas)
                asked = asked._replace(formulas=at_controls(formulas, asked.values))
            return asked, derivation.to_digits(self._derivation(asked, digits), digits)

    def _derivation(self, asked: "Asked", digits: int | None) -> "Derivation":
        return asked.of([statement.in_full for statement in self._statements(asked.values)])

    def _beside_series(
        self, asked: "Asked", sample: Mapping[sp.Symbol, sp.Expr], grid: Sequence[float]
    ) -> Curve | None:
        """The curve of the statements that were expanded, in which even K can take a value."""
        expanded = asked.given(self._statements(asked.values))
        given = [
            s.substituted(dict(sample), controls={asked.variable: s.controls[asked.variable]})
            for s in expanded
        ]
        model = _Stated(given, self._controls[asked.variable.name])
        return model.curve({asked.variable: grid}, digits=5, branches=bool(asked.place.ending))

    def _line(
        self, kind: str, control: str | sp.Symbol, given: Given
    ) -> tuple[Statement, Statement, dict[str, sp.Expr]]:
        """A line of transitions, the theory that has them, and the defaults of its controls."""
        from replica.series import calls

        name = getattr(control, "name", control)
        opened, defaults = calls.open_values(self, {**given, name: None})
        del opened[name]
        with working("line"):
            try:
                found = calls.line(self, kind, name, {**opened, **given})
            except NoSolutionError:
                if not defaults:
                    raise
                # Some transitions exist only where a control has its default, such as no margin.
                found, defaults = calls.line(self, kind, name, {**defaults, **given}), {}
        assert found.parent is not None
        return found.statement, found.parent, defaults

    def export(
        self,
        library: str = "numpy",
        controls: Given | None = None,
        /,
        *,
        path: FilePath | None = None,
        **keywords: object,
    ) -> str:
        """The equations as a module that does not import replica.

        Args:
            library: "numpy" or "mpmath".
            path: a file to write the source to. It is returned in any case.
            **keywords: values for controls. The others become arguments of its `solve`.

        >>> from replica.models import Perceptron
        >>> module = {}
        >>> exec(Perceptron().export("numpy"), module)
        >>> print(round(module["solve"](alpha=1)["eps_g"], 6))
        0.338359
        """
        from replica.export.module import exported

        with working("export"):
            return exported(self, library, by_name(controls, keywords), path)

    def report(
        self,
        path: FilePath | None = None,
        controls: Given | None = None,
        /,
        *,
        expansions: object = (),
        figures: object = (),
        title: str | None = None,
        **keywords: object,
    ) -> str:
        r"""The derivation as a LaTeX document: the model, its replicas, equations and stability.

        Args:
            path: a file to write the source to. It is returned in any case.
            expansions: results of `expand`, or names of observables to expand as by default.
            figures: results that plot, or functions of Matplotlib's axes; in a dict, by caption.
                Each is written as a PDF file beside `path`.
            title: the heading. By default the name of the model's class.
            **keywords: values for controls. A SymPy symbol leaves one open.

        >>> from replica.models import Perceptron
        >>> source = Perceptron().report("appendix.tex", expansions="eps_g")
        >>> r"\section{The replica calculation}" in source
        True
        """
        from replica.export.report import report

        with working("report"):
            return report(self, path, by_name(controls, keywords), expansions, figures, title)

    def _reported(self, values: Values) -> tuple[Statement, Equations | None]:
        """The statement that a report shows, and the differential equations if it is a flow."""
        own = at_controls(self._observables.of_values, values)
        return stated(statement_in_force(self._statements(values), values).at(values), own), None

    def simulate(
        self,
        controls: Given | None = None,
        /,
        *,
        size: object = None,
        samples: int = 100,
        seed: int = 0,
        method: str | None = None,
        sweeps: int | None = None,
        start: str | None = None,
        executor: Executor | None = None,
        checkpoint: FilePath | None = None,
        **keywords: object,
    ) -> Simulation | Simulations:
        """Means over training sets, from an experiment that shares nothing with the theory.

        Args:
            size: the number of weights or inputs, or a list of them.
            samples: the number of training sets.
            seed: the result depends on it, and not on `executor`.
            method: how students are found, such as "metropolis". By default the model chooses.
                "amp" runs message passing for `steps=20` steps, and measures each as `evolve` does.
            sweeps: the length of each Monte Carlo chain.
            start: where chains set out from, "random" or "teacher".
            executor: a `concurrent.futures.Executor` or a Dask client, to share the work.
            checkpoint: a file in which finished sets are saved, and not run again.
            **keywords: the controls, of which one may be a grid.

        >>> from replica.models import Perceptron
        >>> error = Perceptron().simulate(alpha=1, size=20, samples=20)["eps_g"]
        >>> bool(abs(error.deviation(0.338359)) < 3)
        True

        A subclass gives `_experiment(values, setup)`: see `replica.simulation.experiment`.
        """
        from replica.simulation.runner import simulate

        build = getattr(self, "_experiment", None)
        if method == "amp":
            if not hasattr(self, "_message_passing"):
                raise UnsupportedError("Message passing is run for single layers: use Perceptron.")
            is_control = "steps" in self._controls and "steps" not in by_name(controls, {})
            steps = _USUAL_STEPS if is_control else keywords.pop("steps", _USUAL_STEPS)
            build = partial(self._message_passing, whole_number(steps, "steps", 0, MOST_STEPS))
        if build is None:
            raise UnsupportedError(f"{self.name} has no experiment: it names no examples to draw.")
        return simulate(
            build,
            self._origin,
            self._request(controls, keywords),
            size=size,
            samples=samples,
            seed=seed,
            method=method,
            sweeps=sweeps,
            start=start,
            executor=executor,
            checkpoint=checkpoint,
            observables=self._observables,
        )

    # A user's own observables

    def _observing(
        self,
        compute: Callable[[Options], Result],
        extended: Callable[[Result, Observe], Result],
        names: Callable[[Result], Iterable[str]],
    ) -> Callable[[Options], Result]:
        """`compute`, with the observables in each point that `extended` visits.

        `names` gives those of the values in a result.
        """
        formulas, means = self._observables

        def checked(options: Options, digits: int) -> Result:
            try:
                found = compute(options.at(digits))
            except DivergentIntegralError as error:
                if not means:
                    raise
                raise DivergentIntegralError(
                    f"{error} It may be the mean of an observable ({', '.join(means)}), which must "
                    "be finite: then bound that, or leave it out."
                ) from error
            reported = list(names(found))
            require_known(formulas, [*reported, *self._controls])
            for name in (name for name in means if not any(n.startswith(name) for n in reported)):
                raise UnsupportedError(
                    f"The mean {name} cannot be taken here, where the student is in a limiting "
                    "state or its theory has no law of (y, h): move the controls from the limit, "
                    "as by a small decay or noise, or write the observable in a point's values."
                )
            return found

        def with_observables(options: Options) -> Result:
            return observed(partial(checked, options), extended, formulas, options.digits)

        return with_observables if formulas or means else compute

    def _observed_statements(self, values: Values, formulas: Formulas) -> list[Statement]:
        """The model's statements, which report these formulas too."""
        own = self._statements(values)
        states = (state for s in own for state in (s, *s.boundary.values()))
        require_known(formulas, [*(name for s in states for name in s.outputs), *self._controls])
        return [stated(statement, at_controls(formulas, values)) for statement in own]

    # Reading a call

    def _options(
        self, keywords: dict[str, object], budget: object, prove: object = None
    ) -> Options:
        """The options of a call. One that has the name of a control joins `keywords` instead."""
        given = {"budget": budget, "prove": prove}
        for name in given.keys() & self._controls.keys():
            if (value := given.pop(name)) is not None:
                keywords[name] = value
        checked = checked_budget(given.get("budget")), checked_prove(given.get("prove"))
        return Options(self._usual_digits[0], *checked)

    def _to_digits(
        self, call: str, digits: int | None, options: Options, compute: Callable[[Options], Result]
    ) -> Result:
        """The result at the digits asked for, or at the first of the usual that is in reach."""
        return with_digits(call, digits, self._usual_digits, partial(_at_digits, compute, options))

    def _request(self, controls: Given | None, keywords: Given) -> Request:
        return read_request(self._controls, {**self._settings, **by_name(controls, keywords)})

    def _numbers(self, call: str, controls: Given | None, keywords: Given) -> dict[str, sp.Expr]:
        """One exact number for each control."""
        request = self._request(controls, keywords)
        request.expect(call)
        return request.fixed

    def _origin(self, values: Values) -> Origin:
        return Origin(self.name).at(self._structure).at(values)

    def _sweep(self, request: Request, options: Options) -> Sweep:
        spans: dict[str, Sequence[sp.Expr]] = {**request.grids, **request.intervals}
        ((name, span),) = spans.items()
        return Sweep(self, self._controls[name], span, request.fixed, options)

    # Showing itself

    def __repr__(self) -> str:
        shown = {**self._structure, **self._settings}
        arguments = ", ".join(f"{name}={as_text(value)}" for name, value in shown.items())
        return f"{type(self).__name__}({arguments})"

    def _repr_latex_(self) -> str | None:
        try:
            return self._in_force(None, {}).latex()
        except ReplicaError:
            return None


class _Stated(Solvable):
    def __init__(self, statements: Sequence[Statement], control: Control) -> None:
        super().__init__({}, [control], {})
        self._given = statements

    def _statements(self, values: Values) -> Sequence[Statement]:
        return self._given
