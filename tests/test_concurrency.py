"""Threads, forks and executors."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import mpmath
import pytest
import sympy as sp
from checks import agrees, mp, run

from replica import InputError
from replica.cli.commands import simulate
from replica.models import Perceptron
from replica.numerics.arithmetic.balls import precision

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


def test_a_solve_never_sets_the_global_precision(on_precision):
    changes = []
    on_precision(lambda: changes.append(1))
    Perceptron().solve(alpha=sp.erf(sp.Rational(7, 11)), digits=20)
    assert changes == []


def test_evaluations_that_set_the_global_precision_keep_other_threads_out(on_precision):
    from replica.runtime.isolation import LOCK

    def is_free():
        if free := LOCK.acquire(blocking=False):
            LOCK.release()
        return free

    found = []
    with ThreadPoolExecutor(1) as other:
        on_precision(lambda: found.append(other.submit(is_free).result()))
        for call in (sp.uppergamma(sp.Rational(1, 3), 2), sp.erf(1 + sp.I)):
            found.clear()
            call.evalf(30)
            assert found and not any(found)


@pytest.mark.parametrize(
    ("call", "truth"),
    [
        (sp.erfc(sp.sqrt(2)), lambda: mp.erfc(mp.sqrt(2))),
        (sp.besselj(2, sp.pi), lambda: mp.besselj(2, mp.pi)),
        (sp.LambertW(3), lambda: mp.lambertw(3)),
    ],
    ids=["erfc", "besselj", "LambertW"],
)
def test_sympy_keeps_its_digits_in_a_private_context(call, truth):
    assert agrees(call.evalf(60), truth(), 60)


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
