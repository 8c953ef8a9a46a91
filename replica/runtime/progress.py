"""Progress on standard error, in a terminal or a notebook, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 2.0
_REDRAW_SECONDS = 0.25


def _is_watched() -> bool:
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


def progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    """Yields `items`; a bar appears after a wait."""
    watched, start = _is_watched(), time.monotonic()
    for done, item in enumerate(items):
        if watched and time.monotonic() - start > _PATIENCE_SECONDS:
            from tqdm.auto import tqdm

            yield from tqdm(items[done:], desc=label, initial=done, total=len(items), leave=False)
            return
        yield item


class _Ticker(threading.Thread):
    """Draws from a thread of its own, since one call of SymPy or Arb can last a minute."""

    def __init__(self, label: str) -> None:
        super().__init__(daemon=True)
        self.label, self.stage, self.steps = label, "", 0
        self.finished, self._began = threading.Event(), time.monotonic()

    def run(self) -> None:
        if self.finished.wait(_PATIENCE_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(desc=self._line(), bar_format="{desc}", leave=False) as line:
            while not self.finished.wait(_REDRAW_SECONDS):
                line.set_description_str(self._line())

    def _line(self) -> str:
        steps = self.steps and f"{self.steps} steps"
        parts = (self.stage, steps, f"{time.monotonic() - self._began:.0f} s")
        return f"{self.label}: {', '.join(part for part in parts if part)}"


_TICKER: ContextVar[_Ticker | None] = ContextVar("ticker", default=None)


@contextmanager
def working(label: str) -> Iterator[None]:
    """For work of unknown length: after a wait, a line shows its stage, its steps and its time."""
    if _TICKER.get() is not None or not _is_watched():
        yield
        return
    ticker = _Ticker(label)
    token = _TICKER.set(ticker)
    ticker.start()
    try:
        yield
    finally:
        _TICKER.reset(token)
        ticker.finished.set()
        ticker.join()


def advance(stage: str | None = None) -> None:
    """Counts a step of the work in hand, which may begin a new stage."""
    if (ticker := _TICKER.get()) is not None:
        ticker.steps += 1
        ticker.stage = ticker.stage if stage is None else stage
