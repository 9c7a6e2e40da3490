"""PLINK's text files: one line an individual in a ped, and one a locus in a map."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.arrays import code_block
from popstrata.formats.source import Source, counted, loci_per_block, named_loci
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import Array
from popstrata_kernels.planes import MISSING

log = logging.getLogger("popstrata")

_MISSING = ("0", ".", "?", "-9", "NA")
_MAP_COLUMNS = ["chromosome", "ID", "centimorgans", "position"]
_ASCII = 128  # a single character is its own code, so most lines need no look-up


class _Tile(NamedTuple):
    """codes[locus, copy, individual] for a run of individuals, in the scratch file."""

    offset: int
    n: int
    dtype: np.dtype[np.generic]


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
        with tempfile.TemporaryFile(dir=scratch) as file:
            lines = map(alleles, count(), plink.rows(ped))
            tiles, names = _transpose(lines, loci_per_block(block_bytes, 16 * n_loci), file, ped)
            recode = np.array([MISSING if name in _MISSING else i for i, name in enumerate(names)], np.int32)
            rows, step = plink.rows(map_file), loci_per_block(block_bytes, 96 * n)
            for start in range(0, n_loci, step):
                table, positions = plink.locus_table(map_file, list(islice(rows, step)), start, columns)
                codes = recode[
                    np.concatenate([_read(file, tile, start, len(table)) for tile in tiles], axis=2)
                ]
                block = code_block(codes, start, table[:, 1].tolist(), str(ped))
                named, starts = names[block.loci.alleles.astype(np.int64)], block.loci.allele_start
                yield CallBlock(
                    named_loci(start, table[:, 1], table[:, 0], positions, named, starts), block.calls
                )

    size = f"{counted(n, 'individual')} × {counted(n_loci, 'locus', 'loci')}"
    return Source(samples, n_loci, f"{ped}: PLINK ped, {size}", blocks, label_problem)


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


def _transpose(
    lines: Iterator[str | list[str]], step: int, file: IO[bytes], ped: Path
) -> tuple[list[_Tile], Array]:
    """Write `step` individuals at a time by locus, so that a run of loci is one read from each tile.

    Also returns the allele that each code stands for.
    """
    code = defaultdict(count(_ASCII).__next__, {chr(i): i for i in range(_ASCII)})

    def coded(alleles: str | list[str]) -> Array:
        if isinstance(alleles, str):
            return np.frombuffer(alleles.encode(), np.uint8)
        return np.fromiter(map(code.__getitem__, alleles), np.uint32, len(alleles))

    tiles, seen = [], np.zeros(_ASCII + 1, np.bool_)
    while batch := list(map(coded, islice(lines, step))):
        tile = np.array(batch, np.min_scalar_type(len(code))).T.copy()
        seen[np.minimum(tile, _ASCII)] = True
        tiles.append(_Tile(file.tell(), len(batch), tile.dtype))
        file.write(tile.data)
    names = list(code)
    _check_alleles({names[i] for i in np.flatnonzero(seen[:_ASCII])}.union(names[_ASCII:]), ped)
    return tiles, np.array(names, object)


def _check_alleles(alleles: set[str], ped: Path) -> None:
    if {"0", "1"} <= alleles <= {"1", "9", "N", "-", *_MISSING}:
        raise InputError(
            f"{ped} has the alleles 0 and 1, but in a ped 0 means missing. "
            "Write the alleles as 1 and 2, as plink --recode 12 does."
        )
    if doubtful := sorted(alleles & {"N", "-"}):
        log.warning("%s has %s, read as an allele. Write 0 if it means missing", ped, " and ".join(doubtful))


def _read(file: IO[bytes], tile: _Tile, start: int, n_loci: int) -> Array:
    locus_bytes = 2 * tile.n * tile.dtype.itemsize
    file.seek(tile.offset + start * locus_bytes)
    return np.frombuffer(file.read(n_loci * locus_bytes), tile.dtype).reshape(n_loci, 2, tile.n)
