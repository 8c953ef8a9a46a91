"""Predicted learning curves of real data, beside training: `python benchmarks/real_data.py`."""

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

from replica.models import KernelRegression


def main():
    digits, cancer = datasets.load_digits(), datasets.load_breast_cancer()
    diabetes, normal = datasets.load_diabetes(), np.random.default_rng(0).normal(size=(400, 3))
    usual = [(20, 0.01), (200, 0.01)]
    sets = {
        "digits, even or odd": (digits.data / 16, 1 - 2 * (digits.target % 2), 0.1, usual),
        "breast cancer": (scale(cancer.data), 2 * cancer.target - 1, 0.03, usual),
        "diabetes": (scale(diabetes.data), scale(diabetes.target), 0.1, usual),
        "the sine above": (normal, np.sin(normal[:, 0]), 0.2, [(100, 0.01), (100, 1e-6)]),
    }
    print("| Data | `gamma` | P | `decay` | Predicted `loss_g` | Trained | Ratio |")
    print("|---" * 7 + "|")
    for name, (rows, targets, gamma, settings) in sets.items():
        model = KernelRegression(rows, targets, gamma=gamma)
        for count, decay in settings:
            theory = model.solve(P=count, decay=decay, digits=4)["loss_g"]
            trained = model.simulate(P=count, decay=decay, samples=400)["loss_g"]
            ratio = float(theory) / trained.mean
            print(f"| {name} | {gamma} | {count} | {decay} | {theory} | {trained} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
