"""Gathers and checks what a run is told beforehand: groups, reference individuals and recessive alleles."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.candidates import AUTO
from popstrata.driver.inputs import Arrays
from popstrata.driver.manifest import Manifest
from popstrata.driver.recessive_alleles import recessive_names
from popstrata.errors import InputError
from popstrata.formats.arrays import in_sample_order, of_chosen
from popstrata.formats.recessives import read_recessives
from popstrata.formats.structure.data_file import DataFile
from popstrata.formats.structure.mainparams import read_mainparams
from popstrata.genotypes import Samples
from popstrata.sampler.known import Known
from popstrata.settings import MOST_POPULATIONS
from popstrata.store import Store


def add_knowledge(manifest: Manifest, store: Store, samples: Samples, given: Arrays) -> None:
    """Fill in the manifest, and the settings that follow from it."""
    reference, recessive = _stated(manifest)
    manifest.groups = samples.groups
    manifest.reference = _reference(samples, reference if given.reference is None else given.reference)
    manifest.recessive = _recessive(
        store, manifest, recessive if given.recessive is None else given.recessive
    )
    _check_groups(manifest, manifest.sheets.populations or next(iter(manifest.inputs), "the genotype array"))
    settings = manifest.settings
    if manifest.recessive and settings.frequencies == AUTO:
        settings = replace(settings, frequencies="correlated")
    if manifest.candidates.K == AUTO and settings.numbered_by_groups and len(settings.expected_set_size) == 1:
        settings = replace(settings, K=Known.of(manifest.groups, manifest.reference).count(settings))
    manifest.settings = settings


def _stated(manifest: Manifest) -> tuple[Any, list[str] | None]:
    """The flags and the recessive alleles of a STRUCTURE file whose parameters were given."""
    path, settings = manifest.read_options.mainparams, manifest.settings
    if path is None or manifest.store or not manifest.inputs:
        return None, None
    parameters = read_mainparams(Path(path))
    flagged = parameters.on("POPFLAG") and (
        settings.use_populations == "known" or settings.frequencies_from == "reference"
    )
    if not flagged and not parameters.on("RECESSIVEALLELES"):
        return None, None
    data = DataFile(Path(manifest.inputs[0]), parameters)
    return data.numbers("POPFLAG", 0, 1) if flagged else None, data.recessive()


def _check_groups(manifest: Manifest, source: str) -> None:
    settings, known = manifest.settings, Known.of(manifest.groups, manifest.reference)
    if settings.use_populations == "locations" and not any(known.groups):
        raise InputError(
            f"--use-populations locations needs groups, and {source} has none. Give --populations."
        )
    if settings.frequencies_from == "reference" and not known.reference.any():
        raise InputError(
            f"--frequencies-from reference needs reference individuals, and {source} has none. "
            "Give their groups with --populations."
        )
    n_groups, K = known.count(settings), min(manifest.candidates.values, default=MOST_POPULATIONS)
    if settings.numbered_by_groups and not 0 < n_groups <= K:
        option = "--use-populations known" if settings.use_populations == "known" else "--start populations"
        if not n_groups:
            raise InputError(
                f"{option} needs known groups, and {source} has none. Name them with --populations."
            )
        raise InputError(
            f"{option} needs at most K = {K} known groups, and {source} has {n_groups}. "
            f"Give -K {n_groups} or more, or merge groups."
        )


def _reference(samples: Samples, given: Any) -> list[int]:
    if given is None:
        return []
    flags = np.asarray(in_sample_order(given, samples, "reference"))
    if flags.shape != (len(samples),) or not np.isin(flags, (0, 1)).all():
        raise InputError(f"reference= needs True or False for each of the {len(samples)} individuals.")
    return [int(flag) for flag in flags]


def _recessive(store: Store, manifest: Manifest, given: Any) -> list[str]:
    sheet, settings = manifest.sheets.recessive, manifest.settings
    if sheet is not None:
        given = read_recessives(
            Path(sheet), store.read_loci(0, store.n_loci).names[np.argsort(store.input_index)].tolist()
        )
    if given is None or not any(names := recessive_names(of_chosen(given, store.chosen_loci), store.n_loci)):
        return []
    if settings.method == "point" or settings.frequencies in ("drifted", "covarying"):
        raise InputError(
            "Recessive alleles need one of STRUCTURE's priors. "
            "Give --frequencies correlated or independent, and not --method point."
        )
    return names
