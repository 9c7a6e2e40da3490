"""A run's own copy of its covariates, so that it can resume without their sheet."""

from pathlib import Path

import numpy as np

from popstrata.driver import array_file
from popstrata.driver.manifest import Manifest
from popstrata.errors import InputError
from popstrata_kernels.arrays import F64

NAME = "covariates.h5"
VERSION = 1


def save(folder: Path, run_id: str, values: F64) -> None:
    array_file.save(folder / NAME, run_id, VERSION, {"values": values})


def load(folder: Path, manifest: Manifest) -> F64:
    """[individual, column], with NaN for anyone who lacks a value."""
    if not manifest.covariates:
        return np.zeros((len(manifest.labels), 0))
    arrays = array_file.load(folder / NAME, manifest.run_id, VERSION)
    if arrays is None:
        raise InputError(
            f"{folder / NAME} is missing or damaged. Restore it from a copy, or start a new run."
        )
    return arrays["values"]
