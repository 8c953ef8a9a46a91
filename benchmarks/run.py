"""Prints the tables of docs/performance.md.

    python benchmarks/run.py [WORDS]

With WORDS, only the rows whose names hold them. Each row runs in a fresh process on one thread, so
that its set-up and peak memory are its own. Imports are not timed. The rows that are compared take
turns, three times, and each time shown is the least, since a shared machine slows down for seconds
on end.
"""

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

ROUNDS = 3
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def measure(module, row):
    try:
        first, later, check = import_module(module).ROWS[row]()
    except ImportError as error:
        return {"absent": str(error)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE
    return {"first": first, "later": later, "peak": peak, "digits": check() if check else ""}


def names(module):
    return list(import_module(module).ROWS)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(words):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    rows = [row for row in apart(names, "comparisons") if words in row]
    rounds = [{row: apart(measure, "comparisons", row) for row in rows} for _ in range(ROUNDS)]
    print("| Task | With set-up (s) | Without (s) | Right digits | Peak memory (MB) |")
    print("|---|---|---|---|---|")
    for row, found in rounds[0].items():
        if "absent" in found:
            print(f"| {row} | not measured: {found['absent']} | | | |")
            continue
        first, later = (min(each[row][key] for each in rounds) for key in ("first", "later"))
        cells = f"{first:.3g}", f"{later:.3g}" if later else "", found["digits"]
        print(f"| {row} | {' | '.join(map(str, cells))} | {found['peak']:.0f} |", flush=True)
    print("\n| Task | Time (s) | Peak memory (MB) |\n|---|---|---|")
    for row in (row for row in apart(names, "tasks") if words in row):
        found = apart(measure, "tasks", row)
        print(f"| {row} | {found['first']:.3g} | {found['peak']:.0f} |", flush=True)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
