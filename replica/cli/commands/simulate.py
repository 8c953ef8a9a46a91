"""`replica simulate`."""

import sys
from argparse import ArgumentParser, Namespace
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path

from replica.cli.arguments import add_forms, add_model, read_model, show
from replica.cli.model_file import last_file, prepare_worker
from replica.cli.output import SUFFIXES, check_apart, check_output, write_output
from replica.cli.streams import complain
from replica.errors import InputError

HELP = "run the experiment at a finite size"
EXAMPLE = "replica simulate perceptron alpha=1 --size 50 --samples 40 --seed 0"

MAX_WORKERS = 1024
_MAX_WORKERS_ON_WINDOWS = 61


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add = parser.add_argument
    add("--size", metavar="N[,N...]", help="the number of inputs, or several")
    add("--samples", metavar="S", default=100, help="training sets at each point (default 100)")
    add("--seed", metavar="X", default=0, help="decides every random number (default 0)")
    add("--method", help="billiard, tempering, metropolis, enumeration or minimization")
    add("--sweeps", metavar="COUNT", help="the length of each chain")
    add("--start", help="where the chains start: random or teacher")
    add("--extrapolate", action="store_true", help="fit the sizes in 1/N, and give the limit")
    add("--workers", metavar="W", default=1, help="processes; the result is the same for any")
    add("--checkpoint", metavar="FILE", type=Path, help="save to this file, and resume from it")
    add("-o", "--output", metavar="FILE", type=Path, help=SUFFIXES)
    add("--plot", metavar="NAME", help="what a figure shows (default eps_g, or loss_g)")
    add_forms(parser)


def run(arguments: Namespace) -> int:
    """The status is 1 if some points were not averaged; the others are still shown."""
    from replica.inputs import whole_number
    from replica.results.simulation import Simulation

    check_output(arguments.output)
    sizes = [None] if arguments.size is None else arguments.size.split(",")
    if arguments.extrapolate and len(set(sizes)) < 2:
        raise InputError("--extrapolate needs several sizes, as in --size 25,50,100.")
    workers = whole_number(arguments.workers, "workers", 1, MAX_WORKERS)
    model, controls = read_model(arguments)
    check_apart({"the checkpoint": arguments.checkpoint, "the output": arguments.output})
    options = ("samples", "seed", "method", "sweeps", "start", "checkpoint")
    with _pool(workers) if workers > 1 else nullcontext() as executor:
        result = model.simulate(
            controls,
            size=sizes if len(sizes) > 1 else sizes[0],
            executor=executor,
            **{name: getattr(arguments, name) for name in options},
        )
    complete = isinstance(result, Simulation) or all(result)
    if not complete:
        complain("some points were not averaged: see their notes.")
    try:
        if arguments.extrapolate and not isinstance(result, Simulation):
            result = result.extrapolate()
    except BaseException:
        show(result, arguments)  # Whatever fails, a long run is not lost.
        raise
    try:
        show(result, arguments)
    finally:
        if arguments.output:
            write_output(result, arguments.output, arguments.plot)
    return 0 if complete else 1


def _pool(workers: int) -> Executor:
    from concurrent.futures import ProcessPoolExecutor

    if sys.platform == "win32":
        workers = min(workers, _MAX_WORKERS_ON_WINDOWS)
    return ProcessPoolExecutor(workers, initializer=prepare_worker, initargs=(last_file(),))
