"""A worker's side of a cluster: it keeps one thing open between tasks, and does one task at a time."""

import contextlib
import importlib
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distributed import get_worker
from threadpoolctl import threadpool_limits

from popstrata.errors import InputError
from popstrata.settings import Resources
from popstrata.store import Store

Opener = Callable[[Resources], contextlib.AbstractContextManager[Any]]

_DECIDE_THE_BYTES = ("popstrata", "numpy", "scipy", "numba")
# The rest is for states on their way in and out. At 80% Dask would pause the worker.
_SHARE_OF_LIMIT = 0.6


def entry() -> Callable[..., bytes]:
    """What Dask is given. A nested function is sent whole, so it runs even where popstrata is absent."""
    wanted = {name: importlib.import_module(name).__version__ for name in _DECIDE_THE_BYTES}

    def popstrata_task(task: bytes, *arguments: bytes) -> bytes:
        for name, version in wanted.items():
            try:
                found = f"{name} {importlib.import_module(name).__version__}"
            except ImportError:
                found = f"no {name}"
            if found != f"{name} {version}":
                raise ImportError(
                    f"The Dask worker at {get_worker().address} has {found}, and this is {name} {version}."
                )
        from popstrata.driver.cluster.packing import pack

        return pack(pickle.loads(task)(*arguments))

    return popstrata_task


class _Desk:
    def __init__(self) -> None:
        self.lock, self.stack, self.key = threading.Lock(), contextlib.ExitStack(), ""
        self.opened: Any = None

    def clear(self) -> None:
        self.key, self.opened = "", None
        self.stack.close()


_DESKS: defaultdict[str, _Desk] = defaultdict(_Desk)  # several workers can share a process


def _resources() -> Resources:
    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    return Resources(threads=worker.state.nthreads, memory=int(_SHARE_OF_LIMIT * limit) if limit else None)


def perform(key: str, opener: bytes, function: bytes, item: bytes) -> Any:
    desk, open_with = _DESKS[get_worker().id], None
    with desk.lock:
        job = pickle.loads(function)
        if desk.key != key:
            desk.clear()
            open_with = pickle.loads(opener)
        # Only now are all libraries loaded. BLAS's sums depend on how many threads it has.
        with threadpool_limits(1, "blas"):
            try:
                if open_with:
                    desk.opened, desk.key = desk.stack.enter_context(open_with(_resources())), key
                return job(desk.opened, pickle.loads(item))
            except BaseException as error:
                desk.clear()
                if not isinstance(error, InputError):
                    raise
                limit = f" A worker's --memory is {_SHARE_OF_LIMIT:.0%} of its --memory-limit."
                message = f"{error}{limit * ('--memory' in str(error))}"
                raise InputError(f"On the Dask worker at {get_worker().address}: {message}") from None


def release(command: str) -> None:
    desk = _DESKS[get_worker().id]
    with desk.lock:
        if desk.key.startswith(command):
            desk.clear()


def _unseen(path: Path) -> str:
    return (
        f"cannot see {path}. Keep the run's folder (--out) and its store on a file system that all "
        "workers have at the same path."
    )


def look_for(path: Path) -> None:
    if not path.exists():
        raise InputError(f"The Dask worker at {get_worker().address} {_unseen(path)}")


def open_store(path: Path, digests: dict[str, str]) -> Store:
    """The client has checked the content against these digests."""
    if path.exists():
        store = Store(path)
        if store.digests == digests:
            return store
        store.close()
    raise InputError(f"It {_unseen(path)}")
