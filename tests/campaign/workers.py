"""Runs draws in processes that the system ends when a draw takes too long, even inside C code."""

import multiprocessing
import signal
import time
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait

# The limit is on processor time, which a busy machine does not stretch. The clock ends a deadlock.
CLOCK_FACTOR = 10


@contextmanager
def limited(seconds):
    """Ends this process after so many seconds. Yields a list that will hold the time taken."""
    taken, start = [], time.process_time()
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.alarm(CLOCK_FACTOR * seconds)
    try:
        yield taken
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(0)
        taken.append(time.process_time() - start)


def serve(work, pipe, parents_end):
    # Or a forked worker would outlive a parent that is killed.
    parents_end.close()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send((True, work(pipe.recv(), lambda note: pipe.send((False, note)))))


def run(work, tasks, workers):
    """Yields (task, result, None); or (task, its last note, the exit code) where a process died.

    `work(task, leave)` may call `leave(note)` to say how far it has come.
    """
    tasks, busy = iter(tasks), {}

    def start():
        pipe, other = multiprocessing.Pipe()
        process = multiprocessing.Process(target=serve, args=(work, other, pipe), daemon=True)
        process.start()
        other.close()
        return pipe, process

    def assign(pipe, process):
        if (task := next(tasks, None)) is None:
            process.kill()
            process.join()
        else:
            pipe.send(task)
            busy[pipe] = process, task, None

    for _ in range(workers):
        assign(*start())
    while busy:
        for pipe in wait(list(busy)):
            process, task, note = busy.pop(pipe)
            try:
                finished, message = pipe.recv()
            except EOFError:
                process.join()
                yield task, note, process.exitcode
                assign(*start())
                continue
            if finished:
                assign(pipe, process)
                yield task, message, None
            else:
                busy[pipe] = process, task, message


def ran_out_of_time(exit_code):
    return -exit_code in (signal.SIGPROF, signal.SIGALRM)
