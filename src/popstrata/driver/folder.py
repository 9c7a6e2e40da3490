"""A run's folder: who may write it, and which of its files are the run's."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from popstrata import result
from popstrata.driver import adjustment, checkpoint, covariate_file, survey_file
from popstrata.driver.manifest import NAME, Manifest
from popstrata.errors import InputError
from popstrata.files import remove_partials

STORE = "genotypes.h5"
PAIR_PROGRESS = "pairs.progress.h5"
_PAIR_FILES = [result.PAIR_SUMMARY, result.PAIRS, PAIR_PROGRESS]
_LOCK = ".popstrata.lock"
_TABLES = [f"{name}.tsv" for name in result.TABLES]
# The summary comes first, so that a folder half cleared does not look like a finished run.
_FILES = [
    *(result.SUMMARY, checkpoint.NEWEST, checkpoint.PREVIOUS, result.TRACES, *_TABLES),
    *(result.STATISTICS, f"{result.STATISTICS}-meta.yaml", result.PLINK_COVARIATES, *_PAIR_FILES),
    *(adjustment.NAME, covariate_file.NAME, survey_file.NAME, STORE),
]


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
        for name in (NAME, *_FILES):
            remove_partials(folder / name)
        yield
    finally:
        lock.release()


def _mode_folders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("mode*/") if path.name.removeprefix("mode").isdigit()]


def _mode_tables(folder: Path) -> list[Path]:
    return [mode / name for mode in _mode_folders(folder) for name in _TABLES if (mode / name).exists()]


def to_replace(folder: Path, manifest: Manifest, overwrite: bool) -> list[Path] | None:
    """The files of an earlier run that this one may remove, or None if there was none.

    Nothing else is ever removed: not an input, a user's own store, or a file that only has one of our names.
    """
    ours = [folder / name for name in _FILES if (folder / name).exists()] + _mode_tables(folder)
    ours = [path for path in ours if not _is_one_of(path, [manifest.store])]
    foreign = [mode for mode in _mode_folders(folder) if (mode / NAME).exists()]
    if not (folder / NAME).exists():
        foreign += ours
    else:
        stores = []
        with contextlib.suppress(InputError):
            stores = [Manifest.load(folder).store]
        foreign += [path for path in ours if _is_one_of(path, [*manifest.files, *stores])]
    if foreign:
        raise InputError(
            f"{foreign[0]} is in the way of the run's own files, and is not one of them. Give another --out."
        )
    if (folder / NAME).exists() and not overwrite:
        raise InputError(
            f"{folder} already holds a run. Give another --out, continue that run with "
            f"`popstrata resume {folder}`, or replace it with --overwrite."
        )
    return ours if (folder / NAME).exists() else None


def _is_one_of(path: Path, names: list[str | None]) -> bool:
    return any(name and Path(name).exists() and path.samefile(name) for name in names)


def remove_stale_pairs(folder: Path, sweeps: int) -> None:
    """Pairs belong to the results beside them, so they go unless those are of this many sweeps too."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads((folder / result.SUMMARY).read_bytes())["sweeps"] == sweeps:
            return
    for name in _PAIR_FILES:
        (folder / name).unlink(missing_ok=True)


def remove_other_modes(folder: Path) -> None:
    for path in _mode_tables(folder):
        path.unlink()
        with contextlib.suppress(OSError):  # until it is empty
            path.parent.rmdir()
