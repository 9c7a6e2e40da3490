"""The client's side of a cluster: it hands tasks to idle workers, and waits until done or signalled."""

import asyncio
import contextlib
import copy
import logging
import pickle
import signal
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import dask.config
import distributed
from distributed.comm.core import CommClosedError

from popstrata.driver.cluster import worker
from popstrata.driver.cluster.packing import pack
from popstrata.driver.interrupts import Interrupts
from popstrata.errors import InputError, Interrupted
from popstrata.settings import Resources

_PAUSE, _SECONDS_A_ROLL_CALL, _ANSWERS_HELD_A_WORKER = 0.1, 1.0, 4

log = logging.getLogger("popstrata")


@dataclass
class Setup:
    """What a worker opens once for many tasks."""

    key: str
    opener: worker.Opener
    held: Any = None  # its future, once it has been sent


class _DroppedError(ConnectionError):
    """The scheduler has forgotten our tasks, as it does when the connection breaks for a moment."""


@contextlib.contextmanager
def connect(resources: Resources, interrupts: Interrupts) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        # Dask's remedy for large arguments is to scatter them, but then they would die with their worker.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}))
        client = resources.client
        if client is None:
            with interrupts.at_once("while connecting to Dask"):
                client = _reach(str(resources.scheduler))
            stack.callback(_leave, client)
        elif not isinstance(client, distributed.Client) or client.asynchronous or client.status != "running":
            raise InputError(f"client= is {client!r}. Give a running, synchronous distributed.Client.")
        cluster = Cluster(client, interrupts)
        stack.callback(cluster.dismiss)
        yield cluster


def _reach(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` "
            "printed, such as tcp://10.0.0.1:8786."
        ) from None


def _leave(client: Any) -> None:
    """A client that has lost its scheduler would log a traceback for its broken-off try to reconnect."""
    own = logging.getLogger("distributed.client")
    disabled, own.disabled = own.disabled, True
    try:
        client.close()
    finally:
        own.disabled = disabled


def _withdraw(sent: Iterable[futures.Future[bytes]]) -> None:
    """So that the scheduler forgets tasks that nobody waits for, even if the client lives on."""
    for future in sent:
        future.cancel()


class Cluster:
    """Each worker gets one task at a time, and gives it all its threads, so that they share the chunks."""

    def __init__(self, client: Any, interrupts: Interrupts) -> None:
        self._client, self._key, self._entry = client, uuid.uuid4().hex, worker.entry()
        self._address, self._used = client.scheduler.address, set[str]()
        self._share: Callable[[list[str]], list[str]] = list
        self.interrupts = interrupts
        self.kept: dict[object, Any] = {}
        """Answers that the command will need again."""

    def _lost(self) -> ConnectionError:
        return ConnectionError(f"The Dask scheduler at {self._address} is lost")

    def _require_scheduler(self) -> None:
        """A client whose connection breaks tries for a while to make another."""
        while self._client.status == "connecting":
            self.interrupts.check("while reconnecting to Dask")
            time.sleep(_PAUSE)
        if self._client.status != "running":
            raise self._lost()

    def _present(self) -> list[str]:
        while True:
            self._require_scheduler()
            try:
                return sorted(self._client.nthreads())
            except CommClosedError:
                self.interrupts.check("while reconnecting to Dask")
                time.sleep(_PAUSE)
            except (OSError, RuntimeError, futures.CancelledError) as error:
                raise self._lost() from error

    def workers(self) -> list[str]:
        """Waits for the first. A batch system may take hours to start it."""
        while not (present := self._present()):
            log.info(f"Waiting for a worker to join the Dask scheduler at {self._address}")
            # An adaptive cluster starts no worker unless a task is waiting.
            self._answers([self._fetched(self._held(None))], "while waiting for a Dask worker")
        return self._share(present)

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._require_scheduler()
        try:
            return self._client.submit(function, *arguments, key=f"popstrata-{uuid.uuid4().hex}", **options)
        except futures.CancelledError as error:  # one of the arguments
            raise _DroppedError from error

    def _fetched(self, future: Any) -> futures.Future[bytes]:
        """Dask's own `result` would hear no signal while an answer that died with its worker is made anew."""

        async def fetch() -> Any:
            return await future

        return asyncio.run_coroutine_threadsafe(fetch(), self._client.loop.asyncio_loop)

    def _send(self, address: str, task: Callable[..., Any], *arguments: Any) -> futures.Future[bytes]:
        """To that worker if it lives, since it may have the chunks in memory, and otherwise to any."""
        self._used.add(address)
        where = {"workers": [address], "allow_other_workers": True}
        return self._fetched(self._submit(self._entry, pack(task), *arguments, **where))

    def _held(self, value: object) -> Any:
        """Sent once for many tasks. The scheduler can make it again if the worker that holds it dies."""
        return self._submit(bytes, pack(value))

    def _answer(self, future: futures.Future[bytes]) -> Any:
        try:
            return pickle.loads(future.result())
        except (futures.CancelledError, CommClosedError) as error:
            raise _DroppedError from error
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"{error.allowed_failures + 1} Dask workers died on one task. They may need more memory"
            ) from error
        except ImportError as error:
            raise InputError(f"{error} Install the same versions everywhere.") from None

    def _wait(self, pending: Iterable[futures.Future[bytes]], when: str) -> None:
        self.interrupts.check(when)
        self._require_scheduler()
        with self.interrupts.patiently():  # it takes locks that Dask's own thread needs
            futures.wait(pending, _PAUSE, futures.FIRST_COMPLETED)

    def _answers(self, sent: list[futures.Future[bytes]], when: str) -> None:
        try:
            for future in sent:
                while not future.done():
                    self._wait([future], when)
                with contextlib.suppress(_DroppedError):
                    self._answer(future)
        finally:
            _withdraw(sent)

    def check_workers_see(self, path: Path) -> None:
        """Before any long work. A worker that joins later is checked by its first task."""
        look = partial(worker.look_for, path.absolute())
        self._answers([self._send(own, look) for own in self._present()], "while checking the Dask workers")

    def setup(self, opener: worker.Opener, like: Setup | None = None) -> Setup:
        """A worker that has opened `like` need not open this."""
        return Setup(like.key if like else f"{self._key} {uuid.uuid4().hex}", opener)

    def each[Item, Answer](
        self, setup: Setup, function: Callable[[Any, Item], Answer], items: Iterable[Item], when: str
    ) -> Iterator[Answer]:
        """function(what was opened, item) for each item, in order. `when` is for the message of a signal."""
        left = deque(items)
        while left:
            try:
                yield from self._hand_out(setup, function, left, when)
            except _DroppedError:
                setup.held = None
                self._wait([], when)
                log.info("The Dask scheduler has dropped the tasks in hand, so they are sent again")

    def _hand_out(self, setup: Setup, function: object, left: deque[Any], when: str) -> Iterator[Any]:
        """An item leaves `left` only once it has its answer."""
        workers, called_at = self.workers(), time.monotonic()
        if setup.held is None or setup.held.cancelled():
            setup.held = self._held(setup.opener)
        task = (partial(worker.perform, setup.key), setup.held, self._held(function))
        running = deque[futures.Future[bytes]]()
        busy: dict[str, futures.Future[bytes]] = {}
        try:
            while left:
                busy = {address: future for address, future in busy.items() if not future.done()}
                for address in (address for address in workers if address not in busy):
                    if len(running) < min(len(left), _ANSWERS_HELD_A_WORKER * len(workers)):
                        busy[address] = self._send(address, *task, pack(left[len(running)]))
                        running.append(busy[address])
                if running[0].done():
                    answer = self._answer(running.popleft())
                    left.popleft()
                    yield answer
                    continue
                if time.monotonic() - called_at > _SECONDS_A_ROLL_CALL:
                    workers, called_at = self.workers(), time.monotonic()
                self._wait(busy.values(), when)
        finally:
            _withdraw(running)

    def side_by_side[Item](self, job: Callable[[Self, Item], None], items: Iterable[Item]) -> None:
        """Call job(a share of this cluster, item) on threads, as many at once as there are workers."""
        waiting, failures = deque(items), list[BaseException]()
        running: dict[futures.Future[None], Self] = {}
        lanes: list[Self] = []

        def share(lane: Self, present: list[str]) -> list[str]:
            now = lanes.copy()
            return present[now.index(lane) % len(present) :: len(now)]

        with futures.ThreadPoolExecutor(max(len(waiting), 1), "popstrata") as pool:
            try:
                while (waiting or running) and not failures:
                    self.interrupts.check("in the midst of the grid")
                    while waiting and len(running) < len(self.workers()):
                        lanes.append(lane := copy.copy(self))
                        lane.interrupts, lane._share = Interrupts(), partial(share, lane)
                        running[pool.submit(job, lane, waiting.popleft())] = lane
                    for ended in futures.wait(
                        running, _SECONDS_A_ROLL_CALL / 4, futures.FIRST_COMPLETED
                    ).done:
                        lanes.remove(running.pop(ended))
                        failures += filter(None, [ended.exception()])
            finally:
                # Whatever ended the loop, the others save their checkpoints and stop.
                for lane in lanes:
                    lane.interrupts.received = signal.SIGTERM
        failures += [error for error in map(futures.Future.exception, running) if error]
        for error in failures:
            if not isinstance(error, Interrupted):
                raise error

    def dismiss(self) -> None:
        """Let the workers close the store and free their memory. A busy one is not waited for."""
        if self._client.status != "running":
            return
        with contextlib.suppress(ConnectionError):
            release = partial(worker.release, self._key)
            sent = [self._send(address, release) for address in self._used.intersection(self._present())]
            _withdraw(futures.wait(sent, _SECONDS_A_ROLL_CALL).not_done)
