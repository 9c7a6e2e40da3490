"""Keeps a run's survey, so that resuming need not read every locus again."""

from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np

from popstrata.driver.checkpoint import _checksum, _opened
from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata.survey import Survey

NAME = "survey.h5"
VERSION = 1
_NUMBERS = [field.name for field in fields(Survey) if field.type in (int, float, bool)]


def save(folder: Path, run_id: str, survey: Survey) -> None:
    arrays = {name: np.atleast_1d(value) for name, value in vars(survey).items()}
    with written_whole(folder / NAME) as partial, h5py.File(partial, "w", locking=False) as file:
        for name, array in arrays.items():
            file[name] = array
        file.attrs.update(version=VERSION, run_id=int(run_id, 16), checksum=_checksum(arrays))


def load(folder: Path, run_id: str) -> Survey | None:
    """None if the file is missing, damaged or of another run."""
    try:
        with _opened(folder / NAME) as (attributes, datasets):
            version = int(attributes["version"])
            if version == VERSION and attributes["run_id"] == int(run_id, 16):
                values = {name: dataset[...] for name, dataset in datasets.items()}
                if attributes["checksum"] == _checksum(values):
                    return Survey(**values | {name: values[name].item() for name in _NUMBERS})
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError):
        return None
    if version > VERSION:
        raise InputError(f"{folder / NAME} is from a newer popstrata. Upgrade popstrata to resume it.")
    return None
