"""The client's side of a cluster: it hands tasks to idle workers, and waits until done or signalled."""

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
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import dask.config
import distributed

from popstrata.driver.cluster import worker
from popstrata.driver.interrupts import Interrupts
from popstrata.errors import InputError, Interrupted
from popstrata.settings import Resources

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_PAUSE, _SECONDS_A_ROLL_CALL, _ANSWERS_HELD_A_WORKER = 0.005, 1.0, 4

log = logging.getLogger("popstrata")


class Setup(NamedTuple):
    """What a worker opens once for many tasks."""

    key: str
    opener: Any  # the future of a pickled worker.Opener


@contextlib.contextmanager
def connect(resources: Resources, interrupts: Interrupts) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        # Dask's remedy for large arguments is to scatter them, but then they would die with their worker.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}))
        client = resources.client
        if client is None:
            with interrupts.at_once("while connecting to Dask"):
                client = _reach(str(resources.scheduler))
            stack.callback(client.close)
        elif not isinstance(client, distributed.Client) or client.asynchronous or client.status != "running":
            raise InputError(f"client= is {client!r}. Give a running, synchronous distributed.Client.")
        cluster = Cluster(client, interrupts)
        stack.callback(cluster.dismiss)
        yield cluster


def _reach(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` "
            "printed, such as tcp://10.0.0.1:8786."
        ) from None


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
        return ConnectionError(f"The Dask scheduler at {self._address} is lost, or has cancelled the work")

    def _present(self) -> list[str]:
        if self._client.status != "running":
            raise self._lost()
        try:
            return sorted(self._client.nthreads())
        except (OSError, RuntimeError, futures.CancelledError) as error:
            raise self._lost() from error

    def workers(self) -> list[str]:
        """Waits for the first. A batch system may take hours to start it."""
        if not (present := self._present()):
            log.info(f"Waiting for a worker to join the Dask scheduler at {self._address}")
        while not present:
            self.interrupts.check("while waiting for a Dask worker")
            time.sleep(_SECONDS_A_ROLL_CALL / 4)
            present = self._present()
        return self._share(present)

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if self._client.status != "running":
            raise self._lost()
        return self._client.submit(function, *arguments, key=f"popstrata-{uuid.uuid4().hex}", **options)

    def _send(self, address: str, task: Callable[..., Any], *arguments: Any) -> Any:
        """To that worker if it lives, since it may have the chunks in memory, and otherwise to any."""
        self._used.add(address)
        pickled = worker.pack(task)
        return self._submit(self._entry, pickled, *arguments, workers=[address], allow_other_workers=True)

    def _held(self, value: object) -> Any:
        """Sent once for many tasks. The scheduler can make it again if the worker that holds it dies."""
        return self._submit(bytes, worker.pack(value))

    def _answer(self, future: Any) -> Any:
        try:
            return pickle.loads(future.result())
        except futures.CancelledError as error:
            raise self._lost() from error
        except distributed.KilledWorker as error:
            raise ChildProcessError(
                f"{error.allowed_failures + 1} Dask workers died on one task. They may need more memory"
            ) from error
        except ImportError as error:
            raise InputError(f"{error} Install the same versions everywhere.") from None

    def _wait(self, when: str) -> None:
        self.interrupts.check(when)
        time.sleep(_PAUSE)

    def check_workers_see(self, path: Path) -> None:
        """Before any long work. A worker that joins later is checked by its first task."""
        for future in [self._send(own, partial(worker.look_for, path.absolute())) for own in self._present()]:
            while not future.done():
                self._wait("while checking the Dask workers")
            self._answer(future)

    def setup(self, opener: worker.Opener, like: Setup | None = None) -> Setup:
        """A worker that has opened `like` need not open this."""
        return Setup(like.key if like else f"{self._key} {uuid.uuid4().hex}", self._held(opener))

    def each(
        self, setup: Setup, function: Callable[[Any, Item], Answer], items: Iterable[Item], when: str
    ) -> Iterator[Answer]:
        """function(what was opened, item) for each item, in order. `when` is for the message of a signal."""
        task, waiting = partial(worker.perform, setup.key), deque(items)
        shared, running = self._held(function), deque[tuple[str, Any]]()
        workers, called_at = self.workers(), time.monotonic()
        while waiting or running:
            if waiting and time.monotonic() - called_at > _SECONDS_A_ROLL_CALL:
                workers, called_at = self.workers(), time.monotonic()
            busy = {address for address, future in running if not future.done()}
            for address in workers:
                if waiting and address not in busy and len(running) < _ANSWERS_HELD_A_WORKER * len(workers):
                    item = worker.pack(waiting.popleft())
                    running.append((address, self._send(address, task, setup.opener, shared, item)))
            if running[0][1].done():
                yield self._answer(running.popleft()[1])
            else:
                self._wait(when)

    def side_by_side(self, job: Callable[[Self, Item], None], items: Iterable[Item]) -> None:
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
        with contextlib.suppress(ConnectionError):
            release, until = partial(worker.release, self._key), time.monotonic() + _SECONDS_A_ROLL_CALL
            sent = [self._send(address, release) for address in self._used.intersection(self._present())]
            while not all(future.done() for future in sent) and time.monotonic() < until:
                time.sleep(_PAUSE)
