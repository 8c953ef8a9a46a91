"""The perceptron that separates two Gaussian clusters (announced in Sompolinsky 1993, §5)."""

import sympy as sp

from replica.controls import Control, Given, by_name
from replica.problem import named
from replica.problem.channel import Clusters
from replica.problem.parts import FIELD, Y
from replica.problem.priors import Sphere
from replica.problem.problem import Problem
from replica.theories.replicas.names import T
from replica.theories.replicas.single_layer import SingleLayer

separation = sp.Symbol("separation")


class GaussianMixture(SingleLayer):
    """An input is y·separation·B + z, for a label y = ±1, a unit vector B and Gaussian noise z.

    `eps_g` is the error on a new labelled point. `weights`, `loss` and `ansatz` are those of
    `Perceptron`, and loss="hebb" is the Hebb rule. With loss="bayes" students are drawn from the
    posterior of B, and `eps_bayes` is the least error that any rule can reach.
    """

    name = "mixture"

    def __init__(
        self,
        controls: Given | None = None,
        /,
        *,
        weights: object = "spherical",
        loss: object = "step",
        ansatz: str = "rs",
        **keywords: object,
    ) -> None:
        bayes = isinstance(loss, str) and loss.lower() == "bayes"
        if bayes:
            # Minus the log-likelihood of B, up to terms that are the same all over the sphere.
            problem = Problem(Sphere(), Clusters(separation), -separation * Y * FIELD, sp.S.One)
            structure: dict[str, object] = {"loss": "bayes"}
        else:
            prior, cost, structure = named.student(weights, loss)
            problem = Problem(prior, Clusters(separation), cost, T)
        usual = (Control(separation, sp.S.Zero), *named.CONTROLS)
        super().__init__(problem, ansatz, structure, usual, by_name(controls, keywords), bayes)
