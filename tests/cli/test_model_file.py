"""FILE.py:NAME on the command line."""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
from checks import run

DICE = """
from __future__ import annotations

import os
from dataclasses import dataclass

import sympy
from beside_the_dice import FACES

from replica.controls import Control
from replica.model import Model
from replica.simulation.experiment import Experiment, Trial

print("loading")
os.chdir(os.path.dirname(__file__))


@dataclass(frozen=True)
class Throw(Experiment):
    size: int
    method: str = "by hand"

    def run(self, rng):
        return Trial({"faces": FACES, "draw": rng.random()})


class Dice(Model):
    def _experiment(self, values, setup):
        return Throw(setup.checked_size(1, 100))


model = Dice({}, [Control(sympy.Symbol("alpha"))], {})
"""


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    """Simulates a file in another folder than the current one."""
    (folder := tmp_path / "my models").mkdir()
    (folder / "two-dice.py").write_text(DICE)
    (folder / "beside_the_dice.py").write_text("FACES = 6")
    monkeypatch.setattr(sys, "path", [*sys.path])

    def simulate(*options):
        monkeypatch.chdir(tmp_path)
        words = ["simulate", "my models/two-dice.py:model", "alpha=1", "--samples=2", "--json"]
        status, out, err = run([*words, *options])
        assert status == 0, err
        return json.loads(out)["values"]

    yield simulate
    sys.modules.pop("beside_the_dice", None)


def test_a_file_imports_the_module_beside_it(simulated):
    assert float(simulated()["faces"]["mean"]) == 6


@pytest.mark.parametrize("start", ["spawn"] if sys.platform == "win32" else ["fork", "spawn"])
def test_a_file_s_own_experiment_runs_on_workers(start, simulated, monkeypatch, capfd):
    pool = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context(start))
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", pool)
    assert simulated("--workers=2") == simulated()
    assert capfd.readouterr().out == ""


def test_a_file_as_windows_saves_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    source = "from replica.models import Perceptron\n\nmodèle = Perceptron()\n"
    (tmp_path / "MINE.PY").write_text(source, encoding="utf-8-sig", newline="\r\n")
    assert run(["equations", f"{tmp_path}/MINE.PY:modèle"]) == run("equations perceptron")
