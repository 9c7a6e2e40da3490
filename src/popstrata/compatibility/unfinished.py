"""The folder in which a run waits, beside its output, for the same command to finish it."""

import contextlib
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from popstrata.api import resume, run
from popstrata.driver.folder import locked
from popstrata.driver.manifest import NAME, Manifest
from popstrata.errors import InputError, Interrupted
from popstrata.result import Result

log = logging.getLogger("popstrata")

_RUN = "run"
_RESUMING = r"(Continue with )?`popstrata resume .*"


def _advise_in_keys(record: logging.LogRecord) -> bool:
    """A finished run's folder is removed, so it cannot be extended."""
    record.msg = re.sub(_RESUMING, "Raise BURNIN and NUMREPS.", str(record.msg))
    return True


def _is_prepared(folder: Path) -> bool:
    return (folder / _RUN / NAME).exists() and bool(Manifest.load(folder / _RUN).digests)


@contextlib.contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """Hold the folder, and remove it unless it has work that can be continued."""
    keep = True  # if it is another process's
    try:
        with locked(folder):
            continued = _is_prepared(folder)
            log.addFilter(_advise_in_keys)
            try:
                yield
            except InputError:
                keep = continued
                raise
            keep = False
    except Interrupted as stop:
        when = re.sub(_RESUMING, "", str(stop)).removesuffix("The results are complete.").strip()
        raise Interrupted(f"{when} Give the same command again to continue.", stop.signal_number) from None
    finally:
        log.removeFilter(_advise_in_keys)
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def run_or_resume(folder: Path, genotypes: Path, options: dict[str, Any], machine: dict[str, Any]) -> Result:
    if _is_prepared(folder):
        log.info(f"Continuing the run in {folder}")
        try:
            return resume(folder / _RUN, **machine)
        except InputError as error:
            raise InputError(f"{error} To start again, remove {folder}.") from error
    return run(genotypes, out=folder / _RUN, overwrite=True, **options, **machine)
