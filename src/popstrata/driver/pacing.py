"""What happens between the steps of a long fit: checkpoints, interruptions and progress."""

import logging
import time
from collections.abc import Callable

from popstrata.driver.interrupts import Interrupts
from popstrata.driver.progress import Progress, duration

log = logging.getLogger("popstrata")

_USUAL_SECONDS, _SHARE_FOR_SAVING = 60.0, 0.01


def usual_interval(cost: float) -> float:
    """A minute, or more if saves of this many seconds would take over 1% of the time."""
    return max(_USUAL_SECONDS, cost / _SHARE_FOR_SAVING)


class Saver:
    def __init__(self, save: Callable[[], None], every: float | None) -> None:
        self._save, self._every = save, every
        self._due = time.monotonic() + self._interval(0)

    def _interval(self, cost: float) -> float:
        return usual_interval(cost) if self._every is None else self._every

    def save_if_due(self, anyway: bool = False) -> None:
        began = time.monotonic()
        if anyway or began >= self._due:
            self._save()
            ended = time.monotonic()
            self._due = ended + self._interval(ended - began)


class Pacer:
    def __init__(self, step: str, open_ended: bool, saver: Saver, interrupts: Interrupts) -> None:
        self._step, self._open_ended, self._progress = step, open_ended, Progress(f"{step}s")
        self._saver, self._interrupts, self._began = saver, interrupts, time.monotonic()

    def after(self, done: int, limit: int | None, finished: bool) -> None:
        stop = self._interrupts.received
        self._saver.save_if_due(anyway=bool(stop) or finished)
        if stop:
            self._interrupts.check(f"after {self._step} {done:,}")
        self._progress.show(done, limit, at_most=self._open_ended)

    def report(self, done: int) -> None:
        log.info(f"Reached {self._step} {done:,} in {duration(time.monotonic() - self._began)}")
