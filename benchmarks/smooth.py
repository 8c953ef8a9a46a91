"""Time and memory of smooth networks: the theory, and the estimate from data.

Run as `python benchmarks/smooth.py`.
"""

import numpy as np
from timing import timed

from replica.models.smooth import examples as smooth_examples


def main():
    two_layer, logistic = smooth_examples.two_layer(), smooth_examples.logistic_regression(10)
    timed("two layers, 6 weights, 10 digits", lambda: two_layer.optimum(digits=10).trace)
    timed("logistic regression, 10 weights, 30 digits", lambda: logistic.optimum(digits=30).trace)
    for rows in (10**3, 10**5, 10**6):
        x1, x2, noise = np.random.default_rng(0).standard_normal((3, rows))
        y = np.tanh(x1) - np.tanh(x2) + np.tanh(x1 + x2) / 4 + noise / 10
        data = {"x1": x1, "x2": x2, "y": y}
        timed(f"two layers fitted to {rows} rows", lambda data=data: two_layer.fit(data).trace)


if __name__ == "__main__":
    main()
