"""A run's folder: who may write it, and which of its files are the run's."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import filelock

from popstrata import result
from popstrata.driver import checkpoint, manifest
from popstrata.errors import InputError
from popstrata.files import PARTIAL_SUFFIX

STORE = "genotypes.h5"
_LOCK = ".popstrata.lock"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder. The system releases the lock when a process dies, however it dies."""
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another popstrata process is writing {folder}. Wait for it, or use another folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        for ours in run_file_names():
            for leftover in folder.glob(f".*{ours}*{PARTIAL_SUFFIX}"):
                leftover.unlink()
        yield
    finally:
        lock.release()


def _table_names() -> list[str]:
    return [f"{name}.tsv" for name in result.TABLES]


def run_file_names() -> list[str]:
    """In an order in which they can be deleted without leaving something that looks like a whole run."""
    return [
        result.SUMMARY,
        manifest.NAME,
        checkpoint.NEWEST,
        checkpoint.PREVIOUS,
        result.TRACES,
        *_table_names(),
        STORE,
    ]


def run_files(folder: Path) -> list[Path]:
    return [folder / name for name in run_file_names() if (folder / name).exists()]


def remove_other_modes(folder: Path) -> None:
    for other in itertools.takewhile(
        Path.is_dir, (result.mode_folder(folder, rank) for rank in itertools.count(1))
    ):
        for name in _table_names():
            (other / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # the user has put something there
            other.rmdir()
