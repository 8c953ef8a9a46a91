"""Section IV, for one training set: the toolkit against the paper's matrices, written out."""

from dataclasses import dataclass, replace

import numpy as np
import sympy as sp
from numpy.linalg import inv, slogdet
from scipy.optimize import minimize_scalar

from replica.algorithms.queries.linear import LinearPosterior
from replica.derivations.framework import Compare, Definition, Step, Working, result
from replica.models import LinearPerceptron
from replica.queries import Construct, learn

N = 4
INPUT_VARIANCE, TEACHER_VARIANCE = 2.0, 3.0
ERROR_UNIT = INPUT_VARIANCE * TEACHER_VARIANCE / 2
SETTING = "Six examples at N = 4, with σ_x² = 2 and σ_V² = 3."

TEACHER = Definition("4.1, 4.4", "A linear teacher with noisy output.", LinearPosterior.answer)
SPHERE = Definition("4.2", "Inputs lie on a sphere.", LinearPosterior.draw_inputs)
PRIOR = Definition("4.3", "The prior of teachers is Gaussian.", LinearPosterior.draw_teachers)


def on_sphere(count: int, seed: int) -> np.ndarray:
    x = np.random.default_rng(seed).standard_normal((count, N))
    return x * np.sqrt(N * INPUT_VARIANCE / np.sum(x**2, axis=1, keepdims=True))


@dataclass(frozen=True)
class Case:
    """A training set, in the paper's notation."""

    x: np.ndarray
    y: np.ndarray
    beta_V: float = 0.25
    tilde_lambda: float = 0.4
    T: float = 0.0

    @property
    def M_V(self) -> np.ndarray:
        return np.eye(N) / (self.beta_V * TEACHER_VARIANCE) + self.x.T @ self.x / N

    @property
    def M_N(self) -> np.ndarray:
        return self.tilde_lambda * np.eye(N) + self.x.T @ self.x / N

    @property
    def a(self) -> np.ndarray:
        return self.y @ self.x / N**0.5

    def plus(self, x: np.ndarray) -> "Case":
        """With the mean answer to `x` added, so that `a` becomes 4.24."""
        y = x @ inv(self.M_V) @ self.a / N**0.5
        return replace(self, x=np.vstack([self.x, x]), y=np.append(self.y, y))

    def posterior(self, noise_on: str = "output") -> LinearPosterior:
        noise = 1 / (self.beta_V * TEACHER_VARIANCE * INPUT_VARIANCE)
        model = LinearPerceptron(noise=noise, decay=self.tilde_lambda / INPUT_VARIANCE, T=self.T)
        scales = {"input_variance": INPUT_VARIANCE, "teacher_variance": TEACHER_VARIANCE}
        return model.posterior(self.x, self.y, noise_on=noise_on, **scales)


CASE = Case(on_sphere(6, seed=0), np.array([1.0, -2.0, 0.5, 3.0, -1.0, 2.0]))
WARM = replace(CASE, T=0.7)
MATCHED = replace(CASE, tilde_lambda=1 / (CASE.beta_V * TEACHER_VARIANCE))
QUERY = on_sphere(1, seed=1)[0]


def ridge(mean: np.ndarray) -> float:
    """The multiple of the unit matrix that makes `mean` solve the normal equations of CASE."""
    return float(mean @ (CASE.a - CASE.x.T @ CASE.x @ mean / N) / (mean @ mean))


@result("4.5, 4.6", "On the sphere, noise on the weights acts as noise on the output.")
def weight_noise() -> Working:
    known, rng, count = CASE.posterior("weights"), np.random.default_rng(0), 10_000
    weight_variance = 1 / (CASE.beta_V * INPUT_VARIANCE)
    variance = np.var([known.answer(np.ones(N), QUERY, rng) for _ in range(count)])
    printed = weight_variance * QUERY @ QUERY / N
    yield Step(f"{count} answers from perturbed weights, within four standard errors.")
    yield Compare("variance", variance, printed=printed, within=4 * printed * (2 / count) ** 0.5)


@result("4.7, 4.8, 4.9", "The posterior is Gaussian, and its entropy follows from det M_V.")
def teachers() -> Working:
    yield Step(SETTING)
    known = CASE.posterior()
    yield Compare("mean", known.teacher_mean, printed=inv(CASE.M_V) @ CASE.a, digits=10)
    covariance = inv(CASE.beta_V * CASE.M_V)
    yield Compare(
        "covariance", known.teacher_covariance.ravel(), printed=covariance.ravel(), digits=10
    )
    entropy = (N * np.log(2 * np.pi * np.e / CASE.beta_V) - slogdet(CASE.M_V)[1]) / 2
    yield Compare("entropy, with its constant", known.value("entropy"), entropy, digits=10)


@result("4.10, 4.11", "The quadratic error is a constant plus the distance between the weights.")
def quadratic_error() -> Working:
    known, teacher = CASE.posterior(), np.arange(1.0, N + 1)
    axes = np.eye(N) * (N * INPUT_VARIANCE) ** 0.5
    yield Step("The axes have the second moments of the sphere. The constant is left out.")
    mean_square = np.mean((axes @ (known.student_mean - teacher)) ** 2 / N) / 2
    printed = INPUT_VARIANCE / (2 * N) * np.sum((known.student_mean - teacher) ** 2)
    derived = [ERROR_UNIT * known.error(teacher), mean_square]
    yield Compare("error, and its mean over the axes", derived, printed=[printed] * 2, digits=10)


@result("4.12, 4.13, 4.15", "Gibbs learning with weight decay gives Gaussian students.")
def students() -> Working:
    yield Step(f"{SETTING} T = 0.7.")
    known = WARM.posterior()
    yield Compare("mean", known.student_mean, printed=inv(WARM.M_N) @ WARM.a, digits=10)
    entropy = (N * np.log(2 * np.pi * np.e * WARM.T) - slogdet(WARM.M_N)[1]) / 2
    yield Compare("entropy, with its constant", known.value("student-entropy"), entropy, digits=10)


@result("4.14", "The weight decay is made dimensionless by the variance of the inputs.")
def dimensionless_decay() -> Working:
    known = LinearPerceptron(noise=1, decay=0.2).posterior(CASE.x, CASE.y, input_variance=2)
    found = ridge(known.student_mean)
    yield Step("At λ = 0.2 and σ_x² = 2, the student's normal equations hold for a decay of", found)
    printed, how = found / sp.Symbol("sigma") ** 2, "σ² stands for σ_x²"
    yield Compare("λ", 0.2, printed=printed, corrected=found / 2, how=how, digits=10)


@result("4.16", "The error of a training set is a bias and two variances.")
def error() -> Working:
    yield Step(f"{SETTING} T = 0.7.")
    bias = np.sum(((inv(WARM.M_N) - inv(WARM.M_V)) @ WARM.a) ** 2)
    spread = WARM.T * np.trace(inv(WARM.M_N)) + np.trace(inv(WARM.M_V)) / WARM.beta_V
    printed = INPUT_VARIANCE / (2 * N) * (bias + spread)
    yield Compare("error", ERROR_UNIT * WARM.posterior().value("error"), printed=printed, digits=10)


@result("4.17, 4.18", "The best weight decay is the inverse square of the signal-to-noise ratio.")
def best_decay() -> Working:
    def error_at(decay: float) -> float:
        return replace(CASE, tilde_lambda=decay * INPUT_VARIANCE).posterior().value("error")

    yield Step(f"{SETTING} The error 4.16 is minimized over λ numerically.")
    best = minimize_scalar(error_at, bounds=(0, 5), options={"xatol": 1e-9}).x
    weight = CASE.beta_V * TEACHER_VARIANCE
    printed, corrected = 1 / (weight * sp.Symbol("sigma_E") ** 2), 1 / (weight * INPUT_VARIANCE)
    yield Compare(
        "λ_V", best, printed=printed, corrected=corrected, how="σ_E² stands for σ_x²", digits=6
    )
    signal = np.mean(np.sum(CASE.x**2, axis=1)) * TEACHER_VARIANCE / N
    yield Compare("s²", 1 / best, printed=signal * CASE.beta_V, digits=6)


@result("4.19, 4.25", "At the best decay the error is the trace of the posterior covariance.")
def matched_error() -> Working:
    yield Step(SETTING)
    known = MATCHED.posterior()
    derived = ERROR_UNIT * np.array([known.value("error"), *known.expected([QUERY], "error")])
    traces = np.array([np.trace(inv(case.M_V)) for case in (MATCHED, MATCHED.plus(QUERY))])
    printed = INPUT_VARIANCE / (2 * N * MATCHED.beta_V) * traces
    yield Compare("error before and after a query", derived, printed=printed, digits=10)


@result("4.20, 4.21", "A query lowers the entropy by half the log of a ratio of determinants.")
def entropy_gain() -> Working:
    yield Step(SETTING)
    printed = (slogdet(CASE.M_V + np.outer(QUERY, QUERY) / N)[1] - slogdet(CASE.M_V)[1]) / 2
    yield Compare("gain", CASE.posterior().gains([QUERY], "entropy")[0], printed=printed, digits=10)


def printed_expected_error(x: np.ndarray) -> float:
    """4.22."""
    new = CASE.plus(x)
    mismatch = inv(new.M_N) - inv(new.M_V)
    surprise = (1 + x @ inv(CASE.M_V) @ x / N) / (N * CASE.beta_V) * np.sum((mismatch @ x) ** 2)
    total = np.trace(inv(new.M_V)) / CASE.beta_V + np.sum((mismatch @ new.a) ** 2) + surprise
    return float(INPUT_VARIANCE / (2 * N) * total)


@result("4.22, 4.23, 4.24", "The expected error after a query, for any weight decay.")
def expected_error() -> Working:
    yield Step(SETTING)
    known = CASE.posterior()
    derived = ERROR_UNIT * known.expected([QUERY], "error")[0]
    yield Compare("error", derived, printed=printed_expected_error(QUERY), digits=10)
    best = printed_expected_error(known.next_query("error", seed=0).input)
    yield Step("The paper leaves its minimum open. Numerically it is", best)
    sampled = min(map(printed_expected_error, on_sphere(1000, seed=2)))
    yield Compare("that is below 1000 random inputs", best < sampled)


@result(
    "4.25/eigenvector", "At the best decay, all three objectives ask for the least eigenvector."
)
def least_eigenvector() -> Working:
    known = replace(MATCHED, T=0.7).posterior()
    least, pool = np.linalg.eigh(MATCHED.M_V)[1][:, 0], on_sphere(5000, seed=3)
    for objective in ("entropy", "student-entropy", "error"):
        query = known.next_query(objective, seed=0)
        cosine = abs(query.input @ least) / np.linalg.norm(query.input)
        yield Compare(f"cosine for {objective}", cosine, 1, digits=10)
        yield Compare("it beats a pool", query.gain > known.gains(pool, objective).max())


@result("4.36, 4.37, 4.38, 4.39", "Without noise only the bias is left, and a query shrinks it.")
def noiseless_bias() -> Working:
    teacher = np.arange(1.0, N + 1)
    case = Case(CASE.x, CASE.x @ teacher / N**0.5, beta_V=np.inf)
    known = case.posterior()
    before = known.student_mean - known.teacher_mean
    after = known.observe(QUERY, QUERY @ teacher / N**0.5)
    printed = before - inv(case.plus(QUERY).M_N) @ QUERY * (QUERY @ before) / N
    yield Compare("Δ′", after.student_mean - after.teacher_mean, printed=printed, digits=9)
    derived = ERROR_UNIT * known.expected([QUERY], "error")[0]
    yield Compare("error", derived, printed=INPUT_VARIANCE / (2 * N) * printed @ printed, digits=9)


@result("4.40", "After N orthogonal queries, minimum-error queries follow the teacher.")
def sequential_queries() -> Working:
    teacher, decay = np.arange(1.0, N + 1), 0.5
    prior = LinearPerceptron(noise=0, decay=decay).posterior(np.empty((0, N)), [])
    known = learn(prior, Construct("entropy"), N, teacher=teacher, seed=0)
    yield Step("Each query minimizes 4.22 numerically, at N = 4 and λ = 1/2.")
    x = known.next_query("error", seed=0).input
    cosine = abs(x @ teacher) / np.linalg.norm(x) / np.linalg.norm(teacher)
    yield Compare("cosine of query and teacher", cosine, 1, digits=9)
    errors = [
        learn(known, Construct("error"), more, teacher=teacher, seed=0).error(teacher)
        for more in range(4)
    ]
    printed = [teacher @ teacher / N * (decay / (decay + more + 1)) ** 2 for more in range(4)]
    yield Compare("error after 0 to 3 more", errors, printed=printed, digits=7)
