import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation.coin import Coin, Toss

import replica
from replica import InputError, PrecisionError
from replica.algorithms.samplers.mixing import FROZEN, scale_reduction
from replica.results.measurement import Measurement

TESTS = str(Path(__file__).parents[1])


def test_mean_and_standard_error():
    run = Coin().simulate(alpha=0.25, size=10, samples=2500)
    assert run["eps_g"].error == pytest.approx(0.1 / 50, rel=0.05)
    assert abs(run.compare({"eps_g": 0.55})["eps_g"]) < 4
    assert run.compare({"eps_g": 0.5})["eps_g"] > 20
    assert abs(run["examples"].deviation(2.5)) < 4


@given(st.integers(0, 2**64 - 1), st.integers(1, 3))
def test_the_seed_decides_and_the_workers_do_not(seed, workers):
    with ThreadPoolExecutor(workers) as pool:
        grid = Coin().simulate(alpha=[1, 2], samples=5, seed=seed, executor=pool)
    assert dict(grid[1]) == dict(Coin().simulate(alpha=2, samples=5, seed=seed))
    assert dict(grid[1]) != dict(Coin().simulate(alpha=2, samples=5, seed=seed ^ 1))
    assert grid[0]["eps_g"].error != pytest.approx(grid[1]["eps_g"].error, rel=1e-9)


def test_processes_and_dask_give_the_same_result(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", TESTS)
    alone = Coin().simulate(alpha=1, samples=70).to_json()
    with ProcessPoolExecutor(2) as pool:
        assert Coin().simulate(alpha=1, samples=70, executor=pool).to_json() == alone
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **local) as c, distributed.Client(c) as client:
        for executor in (client, client.get_executor()):
            assert Coin().simulate(alpha=1, samples=70, executor=executor).to_json() == alone


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(tmp_path, monkeypatch):
    path = tmp_path / "run.jsonl"
    call = f"Coin().simulate(alpha=1, samples=10**4, method='slow', checkpoint={str(path)!r})"
    command = [sys.executable, "-c", f"from simulation.coin import Coin; {call}"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": TESTS}) as child:
        while child.poll() is None and not (path.exists() and path.read_text().count("\n") > 10):
            time.sleep(0.01)
        child.kill()
    path.write_bytes(path.read_bytes()[:-5])
    saved = path.read_text().count("\n") - 1
    request = {"alpha": 1, "samples": saved + 7, "method": "slow"}
    whole = Coin().simulate(**request)
    calls, run = [], Toss.run
    monkeypatch.setattr(Toss, "run", lambda self, rng: calls.append(1) or run(self, rng))
    for _ in range(2):
        assert Coin().simulate(**request, checkpoint=path).to_json() == whole.to_json()
        assert len(calls) == 7
    Coin().simulate(alpha=1, samples=3, method="slow", seed=1, checkpoint=path)
    assert len(calls) == 10


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    path = tmp_path / "thesis.tex"
    path.write_text("three years")
    with pytest.raises(InputError, match="not a checkpoint"):
        Coin().simulate(alpha=1, checkpoint=path)
    assert path.read_text() == "three years"


def test_unmixed_chains_are_reported_and_not_averaged():
    run = Coin().simulate(alpha=1, stuck=0.04, samples=300)
    assert run.left_out > 0 and run["eps_g"].count == 300 - run.left_out
    assert abs(run["eps_g"].deviation(1.03)) < 4
    assert run.mixing == 3 and "did not mix" in repr(run)
    for fault in ({"stuck": 0.5}, {"drift": 1}):
        with pytest.raises(PrecisionError, match="did not mix.*raise sweeps"):
            Coin().simulate(alpha=1, **fault)
    grid = Coin().simulate(alpha=1, stuck=[0, 0.5])
    assert [len(run) for run in grid] == [2, 0]
    assert len(grid.plot().lines[0].get_xdata()) == 1
    with pytest.raises(PrecisionError, match="did not mix"):
        grid["eps_g"]


def test_scale_reduction_tells_mixed_chains_from_slow_and_frozen_ones():
    noise = np.random.default_rng(0).standard_normal((40, 2, 50))
    assert scale_reduction(noise) == pytest.approx(1, abs=0.02)
    assert scale_reduction(noise.cumsum(axis=0)) > 1.5
    assert scale_reduction(np.broadcast_to(noise[0], noise.shape)) == FROZEN
    assert scale_reduction(np.ones((40, 2, 50))) == 1


def test_extrapolation_removes_the_finite_size_and_has_honest_errors():
    runs = Coin().simulate(alpha=list(range(60)), size=[5, 10, 20], samples=30)
    limits = runs.extrapolate()
    deviations = (limits["eps_g"] - limits["alpha"]) / limits.errors("eps_g")
    assert abs(deviations.mean()) < 0.5 and 0.7 < deviations.std() < 1.3
    assert any("POOR FIT of examples" in note for note in limits[5].notes)
    with pytest.raises(InputError, match="2 sizes"):
        Coin().simulate(alpha=[1, 2]).extrapolate()


def test_results_are_stored_and_shown(tmp_path):
    runs = Coin().simulate(alpha=[0.1, "1/3"], size=[5, 10], samples=5)
    for result in (runs, runs[0], runs.extrapolate()):
        text = result.to_json(tmp_path / "result.json")
        assert replica.load(tmp_path / "result.json").to_json() == text
    assert float(json.loads(runs[0].to_json())["values"]["eps_g"]["mean"]) == runs["eps_g"][0]
    assert runs.to_csv().startswith("alpha,size,eps_g,eps_g_error,")
    assert list(runs.to_pandas()["size"]) == [5, 5, 10, 10]
    ax = runs.plot("eps_g")
    assert [text.get_text() for text in ax.get_legend().texts] == ["$N = 5$", "$N = 10$"]
    assert runs[0].plot(ax=ax) is ax
    assert repr(Measurement(0.338412, 0.00213, 9)) == "0.3384 ± 0.0021"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": 1}, "samples must be"),
        ({"seed": -1}, "seed must be"),
        ({"size": 2.5}, "size must be"),
        ({"size": [10, 5000]}, "limit of 1000"),
        ({"size": []}, "1 to 100"),
        ({"method": "quik"}, "choose from quick, slow"),
        ({"executor": 2}, "executor must be"),
        ({"checkpoint": True}, "name of a file"),
        ({"stuck": (0, 1)}, "not a grid or an interval"),
        ({"size": [1, 2], "samples": 2_000_000}, "limit of 2000000"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(InputError, match=message):
        Coin().simulate(alpha=1, **arguments)
