"""Long work shows progress where somebody watches. The wait is shortened, so nothing is timed."""

import io
import sys
import threading
from contextlib import redirect_stderr

import pytest
import sympy as sp

from replica import Theory
from replica.runtime import progress

a, m = sp.symbols("a m")
CALLS = {
    "solve": lambda theory: theory.solve(a=-1),
    "series": lambda theory: theory.series("m", order=2, at=sp.oo),
    "transitions": lambda theory: theory.transitions(a=(-1, 1)),
}


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.drawn = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        self.drawn.set()
        return super().write(text)


def shown(call, screen, monkeypatch, wait):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    magnet = Theory(m - a * m**2 - m**4, [m], [a], extremum={m: "max"})
    statements = type(magnet)._statements

    def slowly(self, values):
        screen.drawn.wait(wait)
        return statements(self, values)

    monkeypatch.setattr(type(magnet), "_statements", slowly)
    with redirect_stderr(screen):
        CALLS[call](magnet)
    return screen.getvalue()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_long_work_is_shown(call, place, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    assert f"{call}: " in shown(call, Screen(place == "terminal"), monkeypatch, wait=5)


def test_a_pipe_gets_no_progress(monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert shown("solve", Screen(False), monkeypatch, wait=0.05) == ""
