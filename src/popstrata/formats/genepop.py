"""GENEPOP: a title, the loci's names, and then after each line `Pop` its records of `ID , genotypes`."""

import re
from collections.abc import Iterator
from itertools import chain, filterfalse, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.codes import blocks_of_rows, integers
from popstrata.formats.source import Source, counted, dimensions, plain_samples
from popstrata.formats.text import read_lines
from popstrata.genotypes import CallBlock
from popstrata_kernels.arrays import I8, I32, I64, Array
from popstrata_kernels.planes import ABSENT, MISSING

_POP = re.compile(r"pop(?:ulation)?(?:\d*|[\s_:]+([^,]*))", re.IGNORECASE)
_RECORD = re.compile(r"[^,]*,[\s,]*\d+\b")
_GENOTYPE = re.compile(r"[0-9]{0,9}")
_LONG_LINE, _MOST_LONG_LINES = 200, 50


class _Record(NamedTuple):
    line: int
    population: tuple[int, str]  # its number, and any name after Pop
    name: str
    values: I32  # each genotype as one number
    digits: I8


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, without the quotes and empty cells that a spreadsheet adds."""
    for number, text in enumerate(read_lines(path), 1):
        line = text.replace('"', "").strip()
        if line.strip(",; \t"):
            yield number, line.rstrip(",; \t")


def is_genepop(path: Path) -> bool:
    long_lines = 0
    for (_, line), (_, following) in pairwise(chain(_lines(path), [(0, "")])):
        if line.casefold() == "pop" or (_POP.fullmatch(line) and _RECORD.match(following)):
            return True
        long_lines += len(line) > _LONG_LINE
        if long_lines > _MOST_LONG_LINES:
            break
    return False


def open_genepop(path: Path, ploidy: int | None, scratch: Path) -> Source:
    if ploidy not in (None, 1, 2):
        raise InputError(
            f"--ploidy is {ploidy}, but GENEPOP holds only haploid and diploid loci. Give 1 or 2."
        )
    first_pop, header = _header(path)
    names = _locus_names(path, header, next(_records(path, first_pop)))
    ids, populations = [], []
    widths = _Widths(path, names, ploidy)
    for record in _records(path, first_pop):
        widths.add(record)
        ids.append(record.name)
        populations.append(record.population)
    width = widths.settled()
    haploid, base = np.flatnonzero(width <= 3), np.where(width % 3, 100, 1000).astype(np.int32)

    def codes(record: _Record) -> Array:
        pair = np.empty((len(names), 2), np.int16)
        pair[:, 1], pair[:, 0] = np.divmod(record.values, base)
        pair += (pair == 0) * np.int16(MISSING)
        pair[haploid, 1] = ABSENT
        return pair

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        rows = map(codes, _records(path, first_pop))
        return (block for _, block in blocks_of_rows(rows, (len(ids), 2), names, path, scratch, block_bytes))

    groups = _group_names(ids, populations)
    kinds = {
        4: "diploid in 2 digits",
        6: "diploid in 3 digits",
        2: "haploid in 2 digits",
        3: "haploid in 3 digits",
    }
    layout = ", ".join(f"{np.sum(width == w):,} {kind}" for w, kind in kinds.items() if w in width)
    description = (
        f"{path}: GENEPOP, {dimensions(len(ids), len(names))}; {counted(len(set(groups)), 'population')}; "
        f"loci: {layout} an allele; missing: 0"
    )
    samples = plain_samples([name or f"sample{i}" for i, name in enumerate(ids, 1)], groups)
    return Source(samples, len(names), description, blocks)


def _header(path: Path) -> tuple[int, list[tuple[int, str]]]:
    """The number of the first line Pop, and the lines above it. A locus may be called pop1."""
    header: list[tuple[int, str]] = []
    for (number, line), (_, following) in pairwise(chain(_lines(path), [(0, "")])):
        if header and (line.casefold() == "pop" or (_POP.fullmatch(line) and _RECORD.match(following))):
            return number, header
        header.append((number, line[: None if "," in line or len(header) < 5 else _LONG_LINE]))
    raise InputError(
        f"{path} is read as GENEPOP, but has no line Pop between the loci's names and the individuals. "
        "Add it. If this is Oxford's .gen format, convert it with: "
        "plink2 --gen FILE ref-first --sample FILE --make-pgen"
    )


def _locus_names(path: Path, header: list[tuple[int, str]], first: _Record) -> list[str]:
    """Line 1 is the title, but one that has slipped below blank lines, or above the names' line, is too."""
    below_title, count = [line for number, line in header if number > 1], len(first.values)
    listed = [name.strip() for line in below_title for name in re.split("[,;\t]", line) if name.strip()]
    last = header[-1][1]
    readings = [listed, [name.strip() for name in re.split("[,;\t]", last) if name.strip()], last.split()]
    if header[0][0] > 1:
        readings.append([line for _, line in header[1:]])
    for names in readings:
        if len(names) == count and (names is listed or count > 1):
            return names
    raise InputError(
        f"{path}, line {first.line}: {counted(count, 'genotype')}, but the lines above Pop name "
        f"{counted(len(listed), 'locus', 'loci')}. Line 1 alone is the title, and then each locus is named "
        "once, on a line of its own or between commas."
    )


def _records(path: Path, first_pop: int) -> Iterator[_Record]:
    population, begun, name, parts = (0, ""), 0, "", list[tuple[I32, I8]]()
    # A last Pop ends the last record.
    for number, line in chain(_lines(path), [(first_pop, "Pop")]):
        if number < first_pop:
            continue
        pop = _POP.fullmatch(line)
        if begun and (pop or "," in line):
            yield _Record(begun, population, name, *map(np.concatenate, zip(*parts, strict=True)))
            begun = 0
        if pop:
            population = population[0] + 1, (pop[1] or "").strip()
            continue
        if "," in line:
            (name, _, line), begun, parts = line.partition(","), number, []
            name = name.strip()
        if not begun or "-" in line or (numbers := integers(line, b" \t,;")) is None:
            word = next(filterfalse(_GENOTYPE.fullmatch, re.split("[ \t,;]", line))) if begun else line
            raise InputError(
                f"{path}, line {number}: {word[:40]!r} is not a genotype. Write each individual as its ID, a "
                "comma, and genotypes such as 0103 or 152156, with zeros where they are missing."
            )
        parts.append(numbers)
    if not parts:
        raise InputError(f"{path} has no individuals below Pop. Copy or export it again.")


class _Widths:
    """The digits in each locus's genotypes. Those that are all zeros may have any number."""

    def __init__(self, path: Path, names: list[str], ploidy: int | None) -> None:
        self._path, self._names, self._ploidy = path, names, ploidy
        self._width, self._zeros = np.zeros((2, len(names)), np.int64)
        self._like_haploid = False

    def add(self, record: _Record) -> None:
        where, digits, called = f"{self._path}, line {record.line}", record.digits, record.values > 0
        if len(digits) != len(self._names):
            raise InputError(
                f"{where}: {record.name[:40]} has {counted(len(digits), 'genotype')} for "
                f"{counted(len(self._names), 'locus', 'loci')}. Write zeros for one that is missing, and "
                "a comma after each ID."
            )
        if np.array_equal(digits, self._width) and (self._like_haploid or 3 not in digits):
            return  # it can show nothing new
        self._zeros = np.maximum(self._zeros, digits * ~called)
        if self._ploidy == 2:  # leading zeros may be lost
            digits = np.where(digits > 6, digits, np.where(np.maximum(digits, self._width) > 4, 6, 4))
        self._width = np.where(called & ((self._width == 0) | (self._ploidy == 2)), digits, self._width)
        allowed = (2, 3) if self._ploidy == 1 else (2, 3, 4, 6)
        if (odd := called & ((digits != self._width) | ~np.isin(np.arange(10), allowed)[digits])).any():
            j = int(odd.argmax())
            expected = self._width[j] if self._width[j] in allowed else " or ".join(map(str, allowed))
            raise InputError(
                f"{where}: the genotype at {self._names[j][:40]} has {counted(int(digits[j]), 'digit')} "
                f"where {expected} were expected. Correct it, or give --ploidy 2 if a spreadsheet has "
                "dropped the leading zeros of diploid genotypes."
            )
        # 0102 without its zero is 102. No such number has a middle digit, or begins with 0.
        self._like_haploid |= bool(
            (called & (digits == 3) & ((record.values % 100 > 9) | (record.values < 100))).any()
        )

    def settled(self) -> I64:
        if self._ploidy is None and 3 in self._width and not self._like_haploid:
            name = self._names[int((self._width == 3).argmax())][:40]
            raise InputError(
                f"{self._path}: genotypes such as 102 at {name} may be haploid, or diploid ones such as 0102 "
                "that have lost their zero. Decide with --ploidy."
            )
        haploid = np.isin(self._zeros, (2, 3)) if self._ploidy is None else self._ploidy == 1
        return np.where(self._width > 0, self._width, np.where(haploid, 2, 4))


def _group_names(ids: list[str], populations: list[tuple[int, str]]) -> list[str]:
    """The names after Pop, or else the IDs if each population has just one, or else numbers."""
    if all(name for _, name in populations):
        return [name for _, name in populations]
    runs = len(list(groupby(populations)))
    if all(ids) and len(set(zip(ids, populations, strict=True))) == len(set(ids)) == runs:
        return ids
    return [str(number) for number, _ in populations]
