"""Results in the formats of other tools: GWAS-SSF, PLINK's covariates and ADMIXTURE's matrices."""

import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from popstrata import __version__
from popstrata.files import written_whole
from popstrata.formats.result_tables import Columns, write_table
from popstrata.formats.source import counted, some
from popstrata.genotypes import Samples
from popstrata_kernels.arrays import F64, Array

log = logging.getLogger("popstrata")

# The columns and codes are those of GWAS-SSF v1.1.0, table 1.
_ALLELES = ("effect_allele", "other_allele")
_STATISTICS = ("beta", "standard_error", "effect_allele_frequency", "p_value")
_GIVEN = ("chromosome", "base_pair_location", *_ALLELES, *_STATISTICS, "n", "locus")
_LETTERED = {"X": "23", "XY": "23", "PAR1": "23", "PAR2": "23", "Y": "24", "M": "25", "MT": "25"}
_NUMBERS = {str(number): number for number in range(1, 26)}
_BASES, _RSID = re.compile("[ACGTacgt]+"), re.compile("rs[0-9]+")


def write_summary_statistics(path: Path, blocks: Iterable[Columns], chromosomes: Iterable[str] = ()) -> bool:
    """Write the loci that have a p-value as GWAS-SSF, and return whether they are sorted by place.

    What the standard cannot express is written as it is, and counted in the log. `chromosomes`, the names
    of them all, shows beforehand whether 23 is taken by an autosome.
    """
    seen, faults = set(map(_bare, chromosomes)), Counter[str]()
    last, is_sorted = np.zeros((2, 1), np.int64), True

    def standard() -> Iterator[Columns]:
        nonlocal last, is_sorted
        yield _standard_rows(dict.fromkeys(_GIVEN, ()), seen, faults)  # the header, even with no rows
        for block in blocks:
            rows = _standard_rows(block, seen, faults)
            numbers = np.array([_NUMBERS.get(name, 0) for name in rows["chromosome"]], np.int64)
            positions = np.array([int(text or 0) for text in rows["base_pair_location"]], np.int64)
            places = np.hstack([last, [numbers, positions]])
            steps, last = np.diff(places), places[:, -1:]
            is_sorted &= bool(places[:, 1:].all() and (np.where(steps[0], steps[0], steps[1]) >= 0).all())
            yield rows

    write_table(path, standard(), missing="#NA")
    if +faults:
        found = ", ".join(f"{counted(count, 'row')} with {fault}" for fault, count in (+faults).items())
        log.info("%s departs from GWAS-SSF, and the GWAS Catalog would refuse it: %s", path.name, found)
    return is_sorted


def write_matrix(path: Path, blocks: Iterable[Array]) -> None:
    """As ADMIXTURE's .Q and .P files are: six decimals, spaces and no header."""
    with written_whole(path) as partial, partial.open("w", newline="") as file:
        for rows in blocks:
            file.write((" ".join(["%.6f"] * rows.shape[1]) + "\n") * len(rows) % tuple(rows.ravel().tolist()))


def _bare(chromosome: str) -> str:
    return chromosome.upper().removeprefix("CHR").lstrip("0")


def _chromosome_codes(names: set[str], seen: set[str]) -> dict[str, str]:
    bare = {name: _bare(name) for name in names}
    seen.update(bare.values())
    # Where autosomes go beyond 22, as in cattle, the human codes would merge X with one of them.
    lettered = _LETTERED if seen.isdisjoint(_LETTERED.values()) else {}
    return {name: lettered.get(b, b if b.isdecimal() or not b else name) for name, b in bare.items()}


def _standard_rows(block: Columns, seen: set[str], faults: Counter[str]) -> Columns:
    tested = ~np.isnan(np.asarray(block["p_value"], np.float64))

    def column(name: str, dtype: type = object) -> Array:
        return np.asarray(block[name], dtype)[tested]

    def whole(name: str) -> list[str]:
        return [
            str(value) if value > 0 else ""
            for value in np.nan_to_num(column(name, np.float64)).round().astype(np.int64).tolist()
        ]

    codes = _chromosome_codes(set(block["chromosome"]), seen)
    chromosomes, positions = [codes[name] for name in column("chromosome")], whole("base_pair_location")
    bases = {a: a.upper() for name in _ALLELES for a in set(block[name]) if _BASES.fullmatch(a)}
    alleles = {name: [bases.get(a, a) for a in column(name)] for name in _ALLELES}
    statistics = {name: column(name, np.float64) for name in _STATISTICS}
    faults["a chromosome outside 1 to 25"] += sum(name not in _NUMBERS for name in chromosomes)
    faults["no position"] += positions.count("")
    faults["alleles other than bases"] += sum(
        a not in bases or b not in bases for a, b in zip(*map(column, _ALLELES), strict=True)
    )
    faults["a missing statistic"] += int((~np.isfinite(list(statistics.values()))).any(axis=0).sum())
    return {
        "chromosome": chromosomes,
        "base_pair_location": positions,
        **alleles,
        **statistics,
        "rsid": [name if _RSID.fullmatch(name) else "" for name in column("locus")],
        "n": whole("n"),
        "locus": column("locus"),
    }


def write_summary_metadata(
    path: Path,
    cases: int,
    controls: int,
    *,
    is_sorted: bool = False,
    trait: str | None = None,
    covariates: Sequence[str] = (),
) -> Path:
    """Describe the summary statistics at `path` in a YAML file beside them, and return its path."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    fields = {
        "data_file_name": path.name,
        "data_file_md5sum": digest,
        "file_type": "GWAS-SSF v1.1",
        "analysis_software": f"popstrata {__version__}",
        "coordinate_system": "1-based",
        "is_harmonised": False,
        "is_sorted": is_sorted,
        "trait_description": [trait] if trait else [],
        "adjusted_covariates": list(covariates),
    }
    lines = [
        "# Before submitting, add what only you know: genome_assembly, genotyping_technology,",
        "# a full trait_description, and sample_ancestry_category under samples.",
        # JSON's values are YAML too, and their quotes keep a name such as "no" as text.
        *(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value != []),
        "samples:",
        f"  - sample_size: {cases + controls}",
        "    case_control_study: true",
        f"    case_count: {cases}",
        f"    control_count: {controls}",
    ]
    metadata = path.with_name(f"{path.name}-meta.yaml")
    _write_lines(metadata, lines)
    return metadata


def write_plink_covariates(path: Path, samples: Samples, membership: F64) -> None:
    """membership[population, individual] without the last population, which follows from the others.

    IDs are not guarded against spreadsheets, as those in tables are, because PLINK must match them.
    """
    given = [(family or "0", name) for family, name in zip(samples.families, samples.ids, strict=True)]
    ids = [tuple("_".join(part.split()) for part in pair) for pair in given]
    if spaced := [pair[1] for pair, written in zip(given, ids, strict=True) if pair != written]:
        log.warning("PLINK reads no spaces in IDs, so %s has _ in their place: %s", path.name, some(spaced))
    header = ["FID", "IID", *(f"pop{k}" for k in range(1, len(membership)))]
    rows = (
        [*pair, *map("{:.6f}".format, q)] for pair, q in zip(ids, membership[:-1].T.tolist(), strict=True)
    )
    _write_lines(path, map("\t".join, [header, *rows]))


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with written_whole(path) as partial:
        partial.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
