"""Runs the grammar's draws, and counts the verdicts of each part."""

import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from typing import NamedTuple

from campaign import workers
from campaign.grammar import draws
from campaign.grammar.problems import (
    CRASHED,
    MISSED,
    REFUSED,
    RIGHT,
    RIGHTLY_REFUSED,
    SLOW,
    UNCHECKED,
    WARNED,
    WRONG,
    build_formulas,
)

PATIENCE_SECONDS, NOTABLE_SECONDS = 60, 10
VERDICTS = (RIGHT, RIGHTLY_REFUSED, REFUSED, WARNED, UNCHECKED, MISSED, WRONG, CRASHED, SLOW)


class Record(NamedTuple):
    family: str = ""
    call: str = ""
    has_answer: bool = False
    verdict: str = UNCHECKED
    seen: str = "the oracle failed"
    engine: float = 0
    oracle: float = 0


def work(task, leave):
    start = time.process_time()
    family, problem = draws.draw(*task)
    record, seconds = Record(family, problem.call, problem.has_answer), []

    leave(record._replace(seen="SymPy does not construct the formula"))
    with workers.limited(NOTABLE_SECONDS), suppress(Exception):
        build_formulas(problem.call)

    @contextmanager
    def watch():
        leave(record._replace(verdict=CRASHED))
        try:
            with workers.limited(PATIENCE_SECONDS) as taken:
                yield
        finally:
            seconds.extend(taken)
            leave(record)

    verdict, seen = draws.outcome(problem, watch)
    oracle = time.process_time() - start - seconds[0]
    return record._replace(verdict=verdict, seen=seen, engine=seconds[0], oracle=oracle)


def after_death(record, exit_code):
    if record is None or record.verdict != CRASHED:
        return record or Record()
    if workers.ran_out_of_time(exit_code):
        return record._replace(verdict=SLOW, seen="", engine=PATIENCE_SECONDS)
    return record._replace(seen=f"the process ended with status {exit_code}")


def row(name, records):
    counts = Counter(record.verdict for record in records)
    answerable = [record.verdict == RIGHT for record in records if record.has_answer]
    return [
        *(name, len(records), *(counts[verdict] for verdict in VERDICTS)),
        f"{sum(answerable) / len(answerable):.1%}" if answerable else "-",
        f"{max(record.engine for record in records):.1f}",
        f"{sum(record.engine for record in records):.0f}",
        f"{sum(record.oracle for record in records):.0f}",
    ]


def print_table(groups):
    rows = [["", "draws", *VERDICTS, "answered", "slowest/s", "engine/s", "oracle/s"]]
    rows += [list(map(str, row(*group))) for group in groups.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")


def campaign(part, seeds, processes):
    """Whether any draw failed. Without a part, each seed chooses its own."""
    families, parts = defaultdict(list), defaultdict(list)
    tasks = [(part or draws.part_of(seed), seed) for seed in seeds]
    for (name, seed), record, exit_code in workers.run(work, tasks, processes):
        if exit_code is not None:
            record = after_death(record, exit_code)
        parts[name].append(record)
        families[f"{name}: {record.family}"].append(record)
        if record.verdict not in (RIGHT, RIGHTLY_REFUSED) or record.engine > NOTABLE_SECONDS:
            title = f"{seed} {name} ({record.family}): {record.verdict} in {record.engine:.1f} s."
            print(title, " ".join(record.seen.split())[:300], f"\n    {record.call}", flush=True)
    everything = [record for records in parts.values() for record in records]
    if everything:
        print_table(dict(sorted(families.items())))
        print_table({**{n: parts[n] for n in draws.EVERY_PART if n in parts}, "all": everything})
    return any(record.verdict.isupper() for record in everything)
