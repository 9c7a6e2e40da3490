"""Keeps a run's survey, so that resuming need not read every locus again."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.driver import array_file
from popstrata.survey import Survey

NAME = "survey.h5"
VERSION = 1
_NUMBERS = [field.name for field in fields(Survey) if field.type in (int, float, bool)]


def save(folder: Path, run_id: str, survey: Survey) -> None:
    array_file.save(
        folder / NAME, run_id, VERSION, {name: np.atleast_1d(value) for name, value in vars(survey).items()}
    )


def load(folder: Path, run_id: str) -> Survey | None:
    """None if the file is missing, damaged or of another run."""
    values: dict[str, Any] | None = array_file.load(folder / NAME, run_id, VERSION)
    return None if values is None else Survey(**values | {name: values[name].item() for name in _NUMBERS})
