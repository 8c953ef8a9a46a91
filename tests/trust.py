"""The trust campaign: random problems, each held against a second route (see docs/trust.md).

    python tests/trust.py grammar --count 3000 --seed 0 --workers 2

`grammar` mixes its parts `averages`, `roots`, `limits` and `series`, and a seed draws the same
problem under either name. A draw that is not right is printed with a line that repeats it in
`campaign.grammar.problems.ask`. So is one of `searches`, which hides states and transitions in
random free entropies. The other parts aim at the models and at known kinds of feature.

The status is 1 on a wrong result, a silent omission, a crash or a hang. The tests in
tests/campaign run a few draws of each part.
"""

import argparse
import math
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from campaign import averages, combinations, enclosures, expansions, landau, nested, proofs, solves
from campaign.grammar import draws, report

PARTS = {
    "solves": solves,
    "proofs": proofs,
    "enclosures": enclosures,
    "combinations": combinations,
    "features": averages,
    "nested": nested,
    "transitions": landau,
    "expansions": expansions,
}
PATIENCE_SECONDS = 60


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


def campaign(part, seeds, workers):
    counts, slowest = Counter(), 0.0
    with ProcessPoolExecutor(workers) as pool:
        for seed, verdict, detail, seconds in pool.map(partial(guarded, part), seeds, chunksize=5):
            counts[verdict] += 1
            slowest = max(slowest, seconds)
            if verdict != "right" or seconds > 5:
                drawn = PARTS[part].draw(seed)
                print(f"{seed}: {verdict} in {seconds:.1f} s. {detail[:130]}", drawn, flush=True)
    print(dict(counts), f"slowest draw: {math.ceil(slowest)} s")
    return any(verdict.isupper() for verdict in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = ["grammar", *draws.EVERY_PART, *PARTS]
    parser.add_argument("part", nargs="?", choices=names, default="grammar")
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first draw")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    part, seeds = arguments.part, range(arguments.seed, arguments.seed + arguments.count)
    if part in PARTS:
        return int(campaign(part, seeds, arguments.workers))
    return int(report.campaign(None if part == "grammar" else part, seeds, arguments.workers))


if __name__ == "__main__":
    sys.exit(main())
