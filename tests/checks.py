"""What many tests need: a private mpmath context, and the command line as a function."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import mpmath
import sympy as sp

from replica import Theory
from replica.cli import main

ROOT = Path(__file__).parent.parent

mp = mpmath.MPContext()
mp.dps = 250


def agrees(value, truth, digits):
    """Whether `value`, as printed, is within one unit of the last of `digits` digits of `truth`."""
    value, truth = mp.mpf(str(value)), mp.mpf(str(truth))
    if truth == 0:
        return value == 0
    return abs(value - truth) <= 1.01 * mp.mpf(10) ** (mp.floor(mp.log10(abs(truth))) - digits + 1)


def number(expr):
    return mp.mpf(str(sp.N(expr, 60)))


def formula(f):
    """A theory whose one value, v, is `f` of a control a > 0."""
    return Theory(observables={"v": f}, controls={sp.Symbol("a"): (0, sp.oo)})


def run(command):
    """The exit status, standard output and standard error."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(command.split() if isinstance(command, str) else command)
    return status, out.getvalue(), err.getvalue()


def document(command):
    status, out, err = run(f"{command} --json")
    assert status == 0, err
    return json.loads(out)
