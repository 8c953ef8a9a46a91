"""Threads, forks and executors."""

import gc
import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import mpmath
import pytest
import sympy as sp
from checks import agrees, run
from threadpoolctl import threadpool_info, threadpool_limits

from replica import InputError, ReplicaError
from replica.cli.commands import simulate
from replica.models import Perceptron
from replica.numerics.arithmetic.balls import precision
from replica.runtime.isolation import TURN

CALLS = {
    "curve": {"alpha": [1, 2]},
    "phase_diagram": {"alpha": (1, 2), "T": [0, 1]},
    "simulate": {"alpha": 1, "size": 5, "samples": 2},
}


def use_arb():
    with precision(80):
        pass


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_thread_uses_arb_can_use_it():
    inside, forking = threading.Event(), threading.Event()

    def hold():
        with precision(200):
            inside.set()
            forking.wait()

    os.register_at_fork(before=forking.set)
    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=use_arb)
    child.start()
    child.join(30)  # Only a deadlock lasts so long.
    child.kill()
    holder.join()
    assert child.exitcode == 0


@pytest.fixture
def on_precision(monkeypatch):
    """Has a function called whenever mpmath's global precision is about to be set."""

    def watch(notify):
        for name in ("prec", "dps"):
            old = getattr(mpmath.MPContext, name)

            def assign(context, value, old=old):
                if context is mpmath.mp:
                    notify()
                old.fset(context, value)

            monkeypatch.setattr(mpmath.MPContext, name, property(old.fget, assign))

    return watch


def test_whoever_sets_the_global_precision_keeps_other_threads_out(on_precision):
    held, before = [], mpmath.mp.prec
    on_precision(lambda: held.append(TURN._depth > 0))
    loads = [sp.erf(sp.Rational(k, 11)) for k in (7, 8)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda alpha: Perceptron().solve(alpha=alpha, digits=20), loads))
        Perceptron().curve(alpha=loads, digits=4, executor=pool)
    assert held and all(held) and mpmath.mp.prec == before


def test_a_users_function_evaluates_as_without_the_toolkit():
    class siegelz(sp.Function):
        """SymPy calls mpmath's function of this name."""

    assert agrees(siegelz(10**6).evalf(), "-2.80613387843070", 12)
    assert sp.Function._eval_evalf.__code__.co_filename == sp.core.function.__file__


class Gated(ThreadPoolExecutor):
    """An executor that keeps its caller waiting until it is opened."""

    def __init__(self):
        super().__init__(1)
        self.reached, self.opened = threading.Event(), threading.Event()

    def submit(self, *args):
        self.reached.set()
        self.opened.wait()
        return super().submit(*args)


def test_simulations_that_overlap_give_the_blas_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def run_on(executor):
        model = Perceptron(weights="gaussian", teacher="linear")
        return model.simulate(alpha=2, decay=0.1, size=10, samples=4, executor=executor)

    run_on(None)
    usual = threadpool_limits(2, user_api="blas")
    with threadpool_limits(2, user_api="blas"):
        pass  # Until a block has ended here, threadpoolctl lets no other thread change the count.
    try:
        with ThreadPoolExecutor(2) as callers, Gated() as first, Gated() as second:
            before, runs = threads(), []
            for gate in (first, second):
                runs.append(callers.submit(run_on, gate))
                gate.reached.wait(30)  # Only a deadlock lasts so long.
            for gate, simulation in zip((first, second), runs, strict=True):
                gate.opened.set()
                simulation.result()
        assert threads() == before
    finally:
        usual.restore_original_limits()


@pytest.mark.parametrize("method", CALLS)
def test_what_is_no_working_executor_is_named(method):
    with ThreadPoolExecutor(1) as closed:
        pass
    for executor, message in (
        (4, "not 4"),
        (ProcessPoolExecutor, "must be"),
        (closed, "shut down"),
    ):
        with pytest.raises(InputError, match=message):
            getattr(Perceptron(), method)(**CALLS[method], executor=executor)


def test_a_phase_diagram_is_the_same_on_an_executor():
    binary, request = Perceptron(weights="binary"), {"alpha": (1, 1.4), "T": [0], "digits": 4}
    with ThreadPoolExecutor(2) as pool:
        spread = binary.phase_diagram(**request, executor=pool)
    assert spread.lines() and spread.to_json() == binary.phase_diagram(**request).to_json()


def test_a_model_that_cannot_reach_a_process_is_named():
    class Local(Perceptron):
        pass

    with ProcessPoolExecutor(1) as pool, pytest.raises(InputError, match="top level of a module"):
        Local().curve(alpha=[1, 2], executor=pool)


@pytest.mark.parametrize(("platform", "expected"), [("win32", 61), ("linux", 100)])
def test_windows_gets_no_more_workers_than_it_allows(platform, expected, monkeypatch):
    asked = []

    def pool(workers, **options):
        asked.append(workers)
        return ThreadPoolExecutor(1)

    monkeypatch.setattr(simulate, "sys", SimpleNamespace(platform=platform), raising=False)
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", pool)
    assert run("simulate perceptron alpha=1 --size 5 --samples 2 --workers 100")[0] == 0
    assert asked == [expected]


def test_the_garbage_collector_gets_its_thresholds_back_even_after_an_error():
    before = gc.get_threshold()
    Perceptron().solve(alpha=1)
    with pytest.raises(ReplicaError):
        Perceptron().solve(alpha=-1)
    assert gc.get_threshold() == before
