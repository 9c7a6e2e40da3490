"""SIGINT and SIGTERM wait for the end of a sweep, so that the checkpoint is of a whole state."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self

from popstrata.errors import Interrupted


class Interrupts:
    def __init__(self) -> None:
        self.received = 0
        """The signal's number, once one has come."""
        self.advice = ""
        self._before: dict[int, Any] = {}
        self._impatient = ""

    def _note(self, number: int, _: object) -> None:
        # Only a person presses Ctrl-C twice. Schedulers repeat SIGTERM without meaning anything by it.
        if self.received and number == signal.SIGINT:
            raise Interrupted("Stopped at once. The last checkpoint, if there is one, is sound.", number)
        self.received = number
        if self._impatient:
            self.check(self._impatient)

    @contextlib.contextmanager
    def at_once(self, when: str) -> Iterator[None]:
        """For work that leaves nothing to save, so that a signal need not wait for it."""
        self._impatient = when
        try:
            self.check(when)
            yield
        finally:
            self._impatient = ""

    @contextlib.contextmanager
    def patiently(self) -> Iterator[None]:
        """For what must not be cut short, such as a save, in the midst of such work."""
        when, self._impatient = self._impatient, ""
        try:
            yield
        finally:
            self._impatient = when
        if when:
            self.check(when)

    def check(self, when: str) -> None:
        if self.received:
            raise Interrupted(f"Interrupted {when}.{self.advice}", self.received)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {
                number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError) and self.advice:
            error.add_note(self.advice.strip())
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
