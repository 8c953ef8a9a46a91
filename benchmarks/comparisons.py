"""The toolkit beside other ways to solve the same equations.

A row gives its time with set-up, its time without, and a function that counts its right digits.
Tree-AMP (Baker et al. 2023) is measured if `import tramp` works, and GCMProject (Loureiro et al.
2021) if `import state_evolution` does.
"""

import fractions
import math
from importlib import import_module

import by_hand
import mpmath
import numpy as np
from timing import repeated, timed_first, toolkit

GRID, LOADS = np.linspace(0.05, 10, 100), np.geomspace(1e-3, 1, 100)
MODES, EXPONENT, DECAY, NOISE = 10**5, 1.5, 1e-4, 0.01
FEW, LOGISTIC_DECAY = np.linspace(0.25, 5, 20), 1
SIZE, STEPS, SETS = 1000, 20, 2


def right_digits(model, name, alphas, values, digits):
    """The fewest digits that agree with the toolkit's answer to `digits` + 10."""
    with mpmath.workdps(digits + 20):
        errors = [
            abs(mpmath.mpf(value) / model.solve(alpha=alpha, digits=digits + 10)[name] - 1)
            for alpha, value in zip(alphas, values, strict=True)
        ]
        return math.floor(-mpmath.log10(max(*errors, mpmath.mpf(10) ** -(digits + 10))))


def of_q(alphas, values, digits):
    return lambda: right_digits(toolkit().Perceptron(), "q", alphas, values, digits)


def point(solver, digits=50):
    """At α = 1 with any set-up, and then at new values of α beside it."""
    first, q = timed_first(lambda: solver("1", digits))
    return first, repeated(lambda k: solver(f"1.{k:05d}", digits)), of_q([1], [q], digits)


def toolkit_point():
    perceptron, models = toolkit().Perceptron, []

    def solver(alpha, digits):
        models[:] = models or [perceptron()]
        return str(models[0].solve(alpha=alpha, digits=digits)["q"])

    return point(solver)


def toolkit_curve():
    perceptron = toolkit().Perceptron
    first, q = timed_first(lambda: perceptron().curve(alpha=GRID)["q"])
    model = perceptron()
    return first, repeated(lambda k: model.curve(alpha=GRID + k / 1e5)["q"]), of_q(GRID, q, 10)


def binary_curve():
    perceptron, grid = toolkit().Perceptron, np.linspace(0.05, 3, 100)
    first, _ = timed_first(lambda: perceptron(weights="binary").curve(alpha=grid, branches=True))
    model = perceptron(weights="binary")
    return first, repeated(lambda k: model.curve(alpha=grid + k / 1e5, branches=True)), None


def tree_amp():
    """Tree-AMP's algorithms and models."""
    # Its pinned NetworkX predates Python 3.9.
    fractions.gcd = math.gcd
    return import_module("tramp.algos"), import_module("tramp.models")


def tree_amp_evolution(alphas):
    algorithms, models = tree_amp()

    def overlap(alpha):
        evolution = algorithms.StateEvolution(models.glm_state_evolution(alpha, "gaussian", "sgn"))
        evolution.iterate(max_iter=200, initializer=algorithms.ConstantInit(a=1e-3))
        return 1 - evolution.get_variable_data("x")["v"]

    seconds, values = timed_first(lambda: [overlap(alpha) for alpha in alphas])
    return seconds, 0, of_q(alphas, values, 10)


def toolkit_messages():
    perceptron = toolkit().Perceptron
    run = {"alpha": 2, "method": "amp", "steps": STEPS, "size": SIZE, "samples": SETS}
    return timed_first(lambda: perceptron().simulate(**run))[0], 0, None


def tree_amp_messages():
    algorithms, models = tree_amp()

    def run():
        teacher = models.glm_generative(SIZE, 2, "gaussian", "gaussian", "sgn")
        student = teacher.to_observed({"y": teacher.sample()["y"]})
        algorithms.ExpectationPropagation(student).iterate(STEPS, callback=lambda *_: False)

    return timed_first(lambda: [run() for _ in range(SETS)])[0], 0, None


def logistic():
    return toolkit().Perceptron(weights="gaussian", loss="logistic", decay=LOGISTIC_DECAY)


def of_logistic(values):
    return lambda: right_digits(logistic(), "eps_g", FEW[::9], values[::9], 2)


def toolkit_logistic():
    toolkit()
    seconds, values = timed_first(lambda: logistic().curve(alpha=FEW)["eps_g"])
    return seconds, 0, of_logistic(values)


def gcm_errors(task, decay, alphas, spectra, **settings):
    """GCMProject's learning curve, as a function that computes it."""
    from state_evolution.data_models.custom import CustomSpectra
    from state_evolution.experiments.learning_curve import CustomExperiment

    def curve():
        data = CustomSpectra(gamma=1, **spectra)
        run = CustomExperiment(task=task, regularisation=decay, data_model=data, **settings)
        run.learning_curve(alphas=alphas)
        return run.get_curve()["test_error"].to_numpy()

    return curve


def gcm_logistic():
    isotropic = {"rho": 1, "spec_Omega": np.ones(1), "diagonal_term": np.ones(1)}
    # Its default tolerance lies below the noise of its quadrature, and is never met.
    curve = gcm_errors("logistic_regression", LOGISTIC_DECAY, FEW, isotropic, tolerance=1e-7)
    seconds, values = timed_first(curve)
    return seconds, 0, of_logistic(values)


def ridge(models, modes=MODES):
    inputs = models.Spectrum.power_law(EXPONENT, modes)
    return models.Perceptron(
        weights="gaussian", teacher="linear", inputs=inputs, decay=DECAY, noise=NOISE
    )


def of_ridge(values):
    return lambda: right_digits(ridge(toolkit()), "eps_g", LOADS[::33], values[::33], 2)


def toolkit_ridge():
    models = toolkit()
    seconds, values = timed_first(lambda: ridge(models).curve(alpha=LOADS)["eps_g"])
    return seconds, 0, of_ridge(values)


def gcm_ridge():
    modes = np.arange(1.0, MODES + 1) ** -EXPONENT
    spectra = {"rho": modes.mean() + NOISE, "spec_Omega": modes, "diagonal_term": modes**2}
    seconds, values = timed_first(gcm_errors("ridge_regression", DECAY, LOADS, spectra))
    return seconds, 0, of_ridge((values - NOISE) / 2)


ROWS = {
    "point, 50 digits: replica": toolkit_point,
    "point, 50 digits: findroot around quad": lambda: point(by_hand.with_findroot),
    "point, 50 digits: tuned by hand": lambda: point(by_hand.tuned),
    "curve, 100 points: replica": toolkit_curve,
    "curve, 100 points: Tree-AMP": lambda: tree_amp_evolution(GRID),
    "binary curve, 100 points, all branches: replica": binary_curve,
    "ridge curve, 10⁵ eigenvalues: replica": toolkit_ridge,
    "ridge curve, 10⁵ eigenvalues: GCMProject": gcm_ridge,
    "logistic curve, 20 points: replica": toolkit_logistic,
    "logistic curve, 20 points: GCMProject": gcm_logistic,
    "message passing, N = 1000, two sets of 20 steps: replica": toolkit_messages,
    "message passing, N = 1000, two sets of 20 steps: Tree-AMP": tree_amp_messages,
}
