"""What a run says while it works. A terminal gets one line, redrawn, and a log gets a line a minute."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event

log = logging.getLogger("popstrata")

_SECONDS_REMEMBERED = 3.0
_ERASE_LINE = "\r\x1b[K"


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(_ERASE_LINE * sys.stderr.isatty() + prefix + record.getMessage(), file=sys.stderr, flush=True)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            log.info("Compiling kernels for this processor. Later runs will start at once.")

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def reporting(quiet: bool) -> Iterator[None]:
    """Print the package's messages, unless the program has set up logging for itself."""
    handler, level = _Messages(), log.level
    if not log.hasHandlers():
        log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else level or logging.INFO)
    try:
        with event.install_listener("numba:compile", _CompileNotice()):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def duration(seconds: float) -> str:
    for length, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


class Progress:
    def __init__(self, unit: str) -> None:
        self._unit, self._terminal = unit, sys.stderr.isatty()
        self._due = time.monotonic() + (0.2 if self._terminal else 5)
        self._mark: tuple[float, int] | None = None
        self._rate: float | None = None

    def show(self, done: int, total: int | None, at_most: bool = False) -> None:
        """With at_most, the work may end before `total`."""
        now = time.monotonic()
        # The first step is left out of the rate, as it may have waited for the compiler.
        self._mark = self._mark or (now, done)
        if now < self._due or done == self._mark[1] or not log.isEnabledFor(logging.INFO):
            return
        rate = (done - self._mark[1]) / (now - self._mark[0])
        weight = min((now - self._mark[0]) / _SECONDS_REMEMBERED, 1)
        self._rate = rate if self._rate is None else self._rate + weight * (rate - self._rate)
        self._mark, self._due = (now, done), now + (0.2 if self._terminal else 60)
        line, bound = f"{done:,} {self._unit}", "at most " * at_most
        if total:
            left = duration((total - done) / self._rate)
            line = f"{done:,} of {bound}{total:,} {self._unit}, {bound or 'about '}{left} left"
        if self._terminal:
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
        else:
            log.info("%s %s", time.strftime("%Y-%m-%d %H:%M:%S"), line)
