"""Keeps what a run's tests were adjusted for, so that later scans can use the same."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popstrata.association.null import Block, NullModel
from popstrata.driver import array_file
from popstrata.driver.manifest import Manifest
from popstrata.errors import InputError
from popstrata.genotypes import CASE, UNLABELLED
from popstrata_kernels.arrays import F64, I8, Array

NAME = "adjustment.h5"
VERSION = 1


@dataclass(frozen=True)
class Adjustment:
    labels: I8  # UNLABELLED for anyone who was left out
    weights: F64  # [population, individual] memberships that owe nothing to the labels
    adjusts: bool  # whether the model holds more than the populations
    _model: dict[str, Array]

    def null(self) -> NullModel:
        individuals, model = np.flatnonzero(self.labels != UNLABELLED), self._model
        count = sum(name.startswith("members/") for name in model)
        precisions = [Block(model[f"members/{i}"], model[f"precision/{i}"]) for i in range(count)]
        cases = (self.labels[individuals] == CASE).astype(np.float64)
        return NullModel(individuals, cases, model["predictor"], model["design"], precisions)


def save(folder: Path, run_id: str, labels: I8, weights: F64, null: NullModel, adjusts: bool) -> None:
    arrays: dict[str, Array] = {"labels": labels, "weights": weights, "adjusts": np.array([adjusts])}
    arrays |= {"predictor": null.predictor, "design": null.design}
    for i, (members, precision) in enumerate(null.precisions):
        arrays |= {f"members/{i}": members, f"precision/{i}": precision}
    array_file.save(folder / NAME, run_id, VERSION, arrays)


def load(folder: Path) -> Adjustment:
    arrays = array_file.load(folder / NAME, Manifest.load(folder).run_id, VERSION)
    if arrays is None:
        raise InputError(f"{folder / NAME} is missing or damaged. `popstrata resume {folder}` writes it.")
    return Adjustment(arrays["labels"], arrays["weights"], bool(arrays["adjusts"][0]), arrays)
