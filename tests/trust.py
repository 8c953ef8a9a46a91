"""The trust campaign: random problems, each held against a second opinion.

    python tests/trust.py solves --count 5000 --seed 0 --workers 2

The status is 1 on a wrong result, a crash or a hang. tests/engine/test_trust.py runs the first
draws of each part.
"""

import argparse
import math
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from campaign import averages, expansions, landau, nested, solves

PARTS = {
    "solves": solves,
    "averages": averages,
    "nested": nested,
    "transitions": landau,
    "series": expansions,
}
PATIENCE_SECONDS = 180


def guarded(part, seed):
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE_SECONDS)
    start = time.process_time()
    try:
        verdict, detail = PARTS[part].outcome(seed)
    except TimeoutError:
        verdict, detail = "HUNG", ""
    except Exception as error:
        verdict, detail = "CRASHED", repr(error)
    finally:
        signal.alarm(0)
    return seed, verdict, detail, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=PARTS, default="solves")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first draw")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    counts, slowest = Counter(), 0.0
    with ProcessPoolExecutor(arguments.workers) as pool:
        seeds = range(arguments.seed, arguments.seed + arguments.count)
        outcomes = pool.map(partial(guarded, arguments.part), seeds, chunksize=5)
        for seed, verdict, detail, seconds in outcomes:
            counts[verdict] += 1
            slowest = max(slowest, seconds)
            if verdict != "right" or seconds > 5:
                drawn = PARTS[arguments.part].draw(seed)
                print(f"{seed}: {verdict} in {seconds:.1f} s. {detail[:130]}", drawn, flush=True)
    print(dict(counts), f"slowest draw: {math.ceil(slowest)} s")
    return int(any(verdict.isupper() for verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
