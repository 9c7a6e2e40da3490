"""A simulated study as PLINK files, with its truth beside them."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata.simulation.study import Study
from popstrata_kernels.arrays import I8

TRUTH_FORMAT = 1
BED_MAGIC = bytes([0x6C, 0x1B, 0x01])
BED_CODES = np.array([0b11, 0b10, 0b00, 0b01], np.uint8)  # 0, 1 and 2 copies of the first allele; missing
BASES_BETWEEN_LOCI = 400  # keeps 5 million loci within the positions that PLINK allows


def write_study(study: Study, folder: Path | str) -> Path:
    """Write study.bed, .bim and .fam and the truth files into `folder`, and return the bed's path."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _write_truth(study, folder)
        _write_plink(study, folder / "study.bed")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from error
    return folder / "study.bed"


def _sample_id(individual: int) -> str:
    return f"ind{individual + 1}"


def _locus_id(locus: int) -> str:
    return f"snp{locus + 1}"


def _write_rows(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with written_whole(path) as partial, partial.open("w", newline="\n") as file:
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)


def _bed_bytes(calls: I8) -> bytes:
    codes = np.pad(BED_CODES[calls], ((0, 0), (0, -calls.shape[1] % 4)))
    return (codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6).tobytes()


def _write_plink(study: Study, bed: Path) -> None:
    samples = ((_sample_id(n), _sample_id(n), 0, 0, 0, label + 1) for n, label in enumerate(study.labels))
    _write_rows(bed.with_suffix(".fam"), samples)
    loci = ((1, _locus_id(n), 0, (n + 1) * BASES_BETWEEN_LOCI, "A", "G") for n in range(study.scenario.loci))
    _write_rows(bed.with_suffix(".bim"), loci)
    with written_whole(bed) as partial, partial.open("wb") as file:
        file.write(BED_MAGIC)
        file.writelines(_bed_bytes(calls) for _, calls in study.blocks())


def _write_truth(study: Study, folder: Path) -> None:
    name, shares = (
        ("proportion", study.proportions) if study.scenario.admixture else ("oracle", study.oracle())
    )
    header = ["sample", "population", *(f"{name}_pop{k + 1}" for k in range(len(study.sets)))]
    members = (
        [_sample_id(n), study.populations[n] + 1, *(f"{p:.6f}" for p in own)] for n, own in enumerate(shares)
    )
    _write_rows(folder / "truth_membership.tsv", [header, *members])

    sets = [[_locus_id(locus) for locus in loci] for loci in study.sets]
    rows = [(k, ",".join(loci)) for k, loci in enumerate(sets, 1) if loci]
    _write_rows(folder / "truth_sets.tsv", [("population", "loci"), *rows])

    truth = {
        "format": TRUTH_FORMAT,
        "seed": study.seed,
        "scenario": dataclasses.asdict(study.scenario),
        "populations": [
            {"population": k, "loci": loci, "risks": risks.tolist()}
            for k, (loci, risks) in enumerate(zip(sets, study.risks, strict=True), 1)
        ],
    }
    with written_whole(folder / "truth.json") as partial:
        partial.write_text(json.dumps(truth, indent=2) + "\n")
