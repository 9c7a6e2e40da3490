"""PLINK's text files: one line an individual in a ped, and one a locus in a map."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.codes import BYTES_A_CODE, code_block
from popstrata.formats.source import Source, counted, dimensions, loci_per_block, named_loci
from popstrata.formats.transposing import by_locus, tiles_of
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import Array
from popstrata_kernels.planes import MISSING

log = logging.getLogger("popstrata")

_MISSING = ("0", ".", "?", "-9", "NA")
_MAP_COLUMNS = ["chromosome", "ID", "centimorgans", "position"]
_ASCII = 128  # a single character is its own code, so most lines need no look-up


def open_ped(path: Path, scratch: Path) -> Source:
    ped, map_file = plink.whole_set(path, "ped")
    n_loci = sum(1 for _ in plink.rows(map_file))
    if not n_loci:
        raise InputError(f"{map_file} lists no loci. Export the data again.")
    short = len(next(plink.rows(map_file)).split()) == 3
    columns = [name for name in _MAP_COLUMNS if not (short and name == "centimorgans")]
    # A wrong line in either file would otherwise be reported as a wrong count in the ped.
    for i, line in enumerate(plink.rows(map_file)):
        if not i or len(line.split()) != len(columns):
            plink.locus_table(map_file, [line], i, columns)

    def alleles(row: int, line: str) -> str | list[str]:
        if (found := _alleles("".join(_cells(line)[6:]), n_loci)) is None:
            raise InputError(
                f"{ped}, {plink.place(ped, row)}: {counted(len(line.split()), 'column')} where "
                f"{6 + 2 * n_loci:,} were expected: family, ID, father, mother, sex, phenotype and two "
                f"alleles for each of the {counted(n_loci, 'locus', 'loci')} in {map_file.name}. Write 0 for "
                "what is missing, put spaces or tabs between columns, and check that the two files are whole "
                "and belong together."
            )
        return found

    pedigree = []
    for row, line in enumerate(plink.rows(ped)):
        cells = _cells(line)
        if not row or len(cells) < 7:
            alleles(row, line)
        if not row and cells[1].upper() == "IID":
            raise InputError(
                f"{ped}: {plink.place(ped, 0)} is a header, which a ped does not have. Remove it."
            )
        pedigree.append(cells[:6])
    samples, label_problem = plink.pedigree_samples(ped, pedigree)
    n = len(samples)

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        coder, rows = _Coder(), plink.rows(map_file)
        lines = (coder.codes(alleles(*row)).reshape(n_loci, 2) for row in enumerate(plink.rows(ped)))
        step = loci_per_block(block_bytes, 2 * BYTES_A_CODE * n)
        for start, codes in by_locus(tiles_of(lines, 2 * n_loci, block_bytes), step, scratch):
            if not start:  # by now every line has been seen
                names = coder.checked_names(ped)
                code = {name: i for i, name in enumerate(names)} | dict.fromkeys(_MISSING, MISSING)
                recode = np.array([code[name] for name in names], np.int32)
            table, positions = plink.locus_table(map_file, list(islice(rows, step)), start, columns)
            block = code_block(recode[codes], start, table[:, 1].tolist(), str(ped))
            named, starts = names[block.loci.alleles.astype(np.int64)], block.loci.allele_start
            yield CallBlock(
                named_loci(start, table[:, 1], table[:, 0], positions, named, starts), block.calls
            )

    return Source(
        samples, n_loci, f"{ped}: PLINK ped, {dimensions(n, n_loci)}; missing: 0", blocks, label_problem
    )


def _cells(line: str) -> list[str]:
    """The six leading columns, and the rest. Tabs between those let IDs hold spaces."""
    cells = line.split("\t", 6)
    tabs = len(cells) == 7 and all(cells[:2]) and len(cells[0].split()) < 3 and " " not in cells[5].strip()
    return cells if tabs else line.split(None, 6)


def _alleles(calls: str, n_loci: int) -> str | list[str] | None:
    """Two for each locus, as one string if each is one character, or None if the count is wrong."""
    if len(calls) == 4 * n_loci - 1 and calls.isascii() and calls[1::2].isspace():
        letters = calls[::2]
        if len(letters.split()[0]) == len(letters):
            return letters
    cells = calls.split()
    if len(cells) == 2 * n_loci:
        return cells
    if len(cells) == n_loci and calls.isascii():
        compound = ["00" if cell in _MISSING else cell for cell in cells]
        if set(map(len, compound)) == {2}:
            return "".join(compound)
    return None


class _Coder:
    """Numbers the alleles' names."""

    def __init__(self) -> None:
        self._code = defaultdict(count(_ASCII).__next__, {chr(i): i for i in range(_ASCII)})
        self._seen = np.zeros(_ASCII + 1, np.bool_)

    def codes(self, alleles: str | list[str]) -> Array:
        codes: Array = (
            np.frombuffer(alleles.encode(), np.uint8)
            if isinstance(alleles, str)
            else np.fromiter(map(self._code.__getitem__, alleles), np.uint32, len(alleles))
        )
        self._seen[np.minimum(codes, _ASCII)] = True
        return codes

    def checked_names(self, ped: Path) -> Array:
        """The allele that each code stands for. pandas may write 2 as 2.0, and so the missing 0 as 0.0."""
        names = [re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in self._code]
        _check_alleles({names[i] for i in np.flatnonzero(self._seen[:_ASCII])}.union(names[_ASCII:]), ped)
        return np.array(names, object)


def _check_alleles(alleles: set[str], ped: Path) -> None:
    if {"0", "1"} <= alleles <= {"1", "9", "N", "-", *_MISSING}:
        raise InputError(
            f"{ped} has the alleles 0 and 1, but in a ped 0 means missing. "
            "Write the alleles as 1 and 2, as plink --recode 12 does."
        )
    if joined := sorted(allele for allele in alleles if "," in allele or ";" in allele):
        raise InputError(f"{ped} has the allele {joined[0][:40]!r}. Put only spaces or tabs between alleles.")
    if doubtful := sorted(alleles & {"N", "-"}):
        log.warning("%s has %s, read as an allele. Write 0 if it means missing", ped, " and ".join(doubtful))
