"""Every name that the manual and the notebooks of release 0.1.0 import or spell out."""

import subprocess
import sys

import pytest

NAMES = {
    "replica": """
        Average H Theory load __version__
        InputError NoSolutionError PrecisionError ReplicaError UnsupportedError
    """,
    "replica.controls": "Control",
    "replica.derivations": "derive figures",
    "replica.derivations.sompolinsky.committee": "expansion in_f printed_f right_f",
    "replica.derivations.sompolinsky.smooth": "cubic_teacher_error",
    "replica.model": "Model",
    "replica.models": """
        CommitteeMachine GaussianMixture HighLow LinearPerceptron Perceptron QueryByCommittee
        SmoothNetwork StochasticMachine Storage TreeCommittee smooth_examples
    """,
    "replica.models.architecture": "Architectures",
    "replica.models.smooth_examples": "linear_student logistic_regression sigmoidal_unit two_layer",
    "replica.queries": """
        Committee Construct Filter FiniteTeachers Mixture Pool Posterior RandomExamples learn
    """,
    "replica.simulation.experiment": "Experiment Trial",
    "replica.symbolic.functions": "Special",
    "replica.symbolic.statement": "Statement",
}


@pytest.mark.parametrize("module", NAMES)
def test_released_names_import(module):
    # In a new process, since an earlier import can hide a missing forward or a circle.
    code = f"from {module} import {', '.join(NAMES[module].split())}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
