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
from popstrata.files import is_full, remove_partials
from popstrata.reports import report_files

STORE = "genotypes.h5"
PAIR_PROGRESS, LAST_STEPS = "pairs.progress.h5", "results.progress.h5"
_PAIR_FILES = [result.PAIR_SUMMARY, result.PAIRS, PAIR_PROGRESS]
_LOCK = ".popstrata.lock"
_TABLES = [f"{name}.tsv" for name in result.TABLES]
_OUTPUTS = [
    *(result.TRACES, *_TABLES, result.Q_FILE, result.P_FILE, result.PLINK_COVARIATES),
    *(result.STATISTICS, f"{result.STATISTICS}-meta.yaml", adjustment.NAME),
]
_SINCE_VERSION_3 = [result.Q_FILE, result.P_FILE, "fst.tsv", "replicates.tsv", "choice_of_K.tsv"]
# The summary comes first, so that a folder half cleared does not look like a finished run.
_FILES = [
    *(result.SUMMARY, checkpoint.NEWEST, checkpoint.PREVIOUS, *_OUTPUTS, *_PAIR_FILES),
    *(*checkpoint.DAMAGED.values(), LAST_STEPS, covariate_file.NAME, survey_file.NAME, STORE),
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
        if is_full(error):
            raise
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        for name in (NAME, *_FILES):
            remove_partials(folder / name)
        for mode in _mode_folders(folder):
            for name in _TABLES:
                remove_partials(mode / name)
        yield
    finally:
        lock.release()


def _mode_folders(folder: Path) -> list[Path]:
    return [path for path in folder.glob("mode*/") if path.name.removeprefix("mode").isdigit()]


def _mode_tables(folder: Path) -> list[Path]:
    return [mode / name for mode in _mode_folders(folder) for name in _TABLES if (mode / name).exists()]


def outputs(folder: Path) -> list[Path]:
    """A run's results, but for its summary."""
    return [folder / name for name in _OUTPUTS if (folder / name).exists()] + _mode_tables(folder)


def _own_files(folder: Path) -> list[Path]:
    replicates = sorted(folder.glob(f"{result.REPLICATES}/K[0-9]*_r[0-9]*.Q"))
    named = [folder / name for name in _FILES if (folder / name).exists()]
    return named + _mode_tables(folder) + replicates + report_files(folder)


def _grid_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Those of the earlier run's own values of K, and the folders of that name that hold anything else."""
    run_id, files, foreign = _run_id(folder), [], []
    for own in sorted(path for path in folder.glob("K*/") if path.name[1:].isdigit()):
        member = _manifest(own)
        # A damaged manifest cannot say which are its own.
        if (
            member
            and member.in_grid
            and (member.run_id == run_id or (not run_id and (folder / NAME).exists()))
        ):
            files += [*_own_files(own), *(own / name for name in (_LOCK, NAME) if (own / name).exists())]
        elif (own / NAME).exists() or _own_files(own):
            foreign.append(own)
    return files, foreign


def _manifest(folder: Path) -> Manifest | None:
    with contextlib.suppress(InputError):
        return Manifest.load(folder)
    return None


def _run_id(folder: Path) -> str:
    manifest = _manifest(folder)
    return manifest.run_id if manifest else ""


def grid_of(manifest: Manifest, folder: Path) -> Path | None:
    """The folder of the grid that this run is part of, if it is still there."""
    parent = folder.parent if folder.name.startswith("K") else folder.resolve().parent
    return parent if manifest.in_grid and _run_id(parent) == manifest.run_id else None


def check_new_names_free(folder: Path) -> None:
    """Beside a run of an earlier version, a file with one of the newer names is the user's."""
    with contextlib.suppress(OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        if json.loads((folder / NAME).read_bytes())["version"] < 3:
            for path in (folder / name for name in _SINCE_VERSION_3 if (folder / name).exists()):
                raise InputError(
                    f"{path} has a name that runs now use for a file of their own. Move it aside."
                )


def remove(path: Path, folder: Path) -> None:
    """A file of the run in `folder`, and with it any folder in between that is left empty."""
    path.unlink()
    for parent in path.parents[: len(path.relative_to(folder).parts) - 1]:
        with contextlib.suppress(OSError):
            parent.rmdir()


def to_replace(folder: Path, manifest: Manifest, overwrite: bool) -> list[Path] | None:
    """The files of an earlier run that this one may remove, or None if there was none.

    Nothing else is ever removed: not an input, a user's own store, or a file that only has one of our names.
    """
    check_new_names_free(folder)
    of_the_grid, others = _grid_files(folder)
    ours = [path for path in _own_files(folder) + of_the_grid if not _is_one_of(path, [manifest.store])]
    foreign = [mode for mode in _mode_folders(folder) if (mode / NAME).exists()]
    if manifest.candidates.is_grid:
        foreign += [own for own in others if int(own.name[1:]) in manifest.candidates.values]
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
    """Pairs belong to the results beside them, so they go unless those are of this many sweeps too.

    With no summary, they have passed this check already, in an attempt that was stopped while it wrote.
    """
    path = folder / result.SUMMARY
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if not path.exists() or json.loads(path.read_bytes())["sweeps"] == sweeps:
            return
    remove_pairs(folder)


def before_extending(manifest: Manifest, folder: Path, sweeps: int) -> None:
    """With no summary, nothing would show later that the pairs are of fewer sweeps."""
    if sweeps != manifest.settings.sweeps and not (folder / result.SUMMARY).exists():
        remove_pairs(folder)


def remove_pairs(folder: Path) -> None:
    """And the report, which is out of date whenever they are."""
    for path in report_files(folder):
        remove(path, folder)
    for name in _PAIR_FILES:
        (folder / name).unlink(missing_ok=True)


def remove_other_modes(folder: Path) -> None:
    for path in _mode_tables(folder):
        remove(path, folder)
