"""What happens between the steps of a long fit: checkpoints, interruptions and progress."""

import logging
import time
from collections.abc import Callable

from popstrata.driver.interrupts import Interrupts
from popstrata.driver.progress import Progress, duration

log = logging.getLogger("popstrata")


class Pacer:
    def __init__(
        self, step: str, open_ended: bool, save: Callable[[], None], save_every: float, interrupts: Interrupts
    ) -> None:
        self._step, self._open_ended, self._progress = step, open_ended, Progress(f"{step}s")
        self._save, self._save_every, self._interrupts = save, save_every, interrupts
        self._began = self._saved_at = time.monotonic()

    def after(self, done: int, limit: int | None, finished: bool) -> None:
        stop = self._interrupts.received
        if stop or finished or time.monotonic() - self._saved_at >= self._save_every:
            self._save()
            self._saved_at = time.monotonic()
        if stop:
            self._interrupts.check(f"after {self._step} {done:,}")
        self._progress.show(done, limit, at_most=self._open_ended)

    def report(self, done: int) -> None:
        log.info(f"Reached {self._step} {done:,} in {duration(time.monotonic() - self._began)}")
