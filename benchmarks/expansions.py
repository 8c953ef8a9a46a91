"""Time and memory of expansions. Run as `python benchmarks/expansions.py`."""

from multiprocessing import get_context

from sympy import oo
from timing import timed

from replica.models import CommitteeMachine, Perceptron, TreeCommittee

TASKS = {
    "least squares, large alpha": (Perceptron(weights="gaussian", loss="square", decay=0), 2, oo),
    "largest margin, large alpha": (Perceptron(weights="gaussian", loss="hinge", decay=0), 1, oo),
    "tree of infinitely many, large alpha": (TreeCommittee(K=oo), 2, oo),
    "committee of infinitely many, large alpha": (CommitteeMachine(K=oo, Kp=oo), 1, oo),
    "logistic regression, small alpha": (Perceptron(weights="gaussian", loss="logistic"), 2, 0),
    "tree of 3, small alpha": (TreeCommittee(K=3), 2, 0),
    "perceptron, small alpha": (Perceptron(), 12, 0),
}


def run(label):
    model, order, at = TASKS[label]
    timed(f"{label}, order {order}", lambda: len(model.expand("eps_g", order=order, at=at).terms))


if __name__ == "__main__":
    # Each in a process of its own, so that none finds another's work done.
    for label in TASKS:
        process = get_context("spawn").Process(target=run, args=(label,))
        process.start()
        process.join()
