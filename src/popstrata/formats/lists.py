"""Lists of individuals and of loci, as files or from Python."""

import logging
import re
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.source import counted, some
from popstrata.formats.table import FAMILY_NAME, ID_NAME, sheet_lines
from popstrata.genotypes import Samples
from popstrata_kernels.arrays import Bool

log = logging.getLogger("popstrata")

_LOCUS_TITLE = re.compile(r"(snp|rs|locus|marker|variant)[ _.]?(id|name)?|id|name", re.IGNORECASE)
_SEPARATOR = re.compile(r"\s*[\t;,|]\s*")


def _rows(given: str | tuple[str, ...], known: frozenset[str] = frozenset()) -> list[list[str]]:
    """Spaces part cells only in a line that has no other separator, and is not itself a known name."""
    if not isinstance(given, str):
        return [[name] for name in given]
    lines = (line.replace('"', "").strip().rstrip("\t;,| ") for line in sheet_lines(Path(given)))
    return [
        [line] if line in known else _SEPARATOR.split(line) if _SEPARATOR.search(line) else line.split()
        for line in lines
        if line
    ]


def _titled(rows: list[list[str]], title: re.Pattern[str]) -> tuple[int, int] | None:
    """The row and the column of a header's cell. IID comes before other titles of IDs."""
    found = [
        (cell.lstrip("#").upper() != "IID", i, j)
        for i, row in enumerate(rows[:10])
        for j, cell in enumerate(row)
        if title.fullmatch(cell.lstrip("# "))
    ]
    return min(found)[1:] if found else None


def _column(rows: list[list[str]], j: int) -> list[str]:
    return [row[j] if j < len(row) else "" for row in rows]


def listed_samples(given: str | tuple[str, ...], samples: Samples, flag: str) -> Bool:
    """Which individuals are in a list of IDs, of families and IDs as for PLINK, or in a sheet with either."""
    ids, full_names = frozenset(samples.ids), list(zip(samples.families, samples.ids, strict=True))
    rows, known = _rows(given, ids), set(full_names)
    if len(rows) == 1 and len(ids.intersection(rows[0])) > 1 and tuple(rows[0][:2]) not in known:
        rows = [[cell] for cell in rows[0]]
    header, of_families = _titled(rows, ID_NAME), _titled(rows, FAMILY_NAME)
    if header and rows[header[0]][header[1]] not in ids:
        rows, id_column = rows[header[0] + 1 :], header[1]
        family_column = of_families[1] if of_families else id_column - 1
    else:
        hits = [sum(map(ids.__contains__, _column(rows, j))) for j in range(max(map(len, rows), default=1))]
        pairs = sum(tuple(row[:2]) in known for row in rows)
        id_column = 1 if pairs and 2 * pairs >= max(hits) else hits.index(max(hits))
        family_column = id_column - 1
    names = _column(rows, id_column)
    entries = list(zip(_column(rows, family_column), names, strict=True)) if family_column >= 0 else []
    if known.isdisjoint(entries) and (len(ids) == len(samples) or not entries or not any(samples.families)):
        wanted = set(names)
        listed, strangers = [name in wanted for name in samples.ids], [n for n in names if n not in ids]
    else:
        paired = set(entries)
        listed, strangers = (
            [name in paired for name in full_names],
            [" ".join(e) for e in entries if e not in known],
        )
    source = given if isinstance(given, str) else f"{flag.lstrip('-')}="
    if not any(listed) and flag == "--keep":
        raise InputError(
            f"{source} names none of the individuals. The genotypes have {some(samples.ids, 3)} and the list "
            f"has {some(strangers, 3) or 'nothing'}. Spell the IDs the same way in both."
        )
    if strangers := list(filter(None, strangers)):
        log.warning(
            "%s has %s that the genotypes lack: %s", source, counted(len(strangers), "ID"), some(strangers)
        )
    return np.array(listed, np.bool_)


def listed_loci(given: str | tuple[str, ...]) -> tuple[set[str], int]:
    """The names in a list, a bim or a table with a column of them, and how many loci that seems to be."""
    rows = _rows(given)
    header = _titled(rows, _LOCUS_TITLE) if isinstance(given, str) else None
    if header and len(rows[header[0]]) > 1:
        names = set(_column(rows[header[0] + 1 :], header[1]))
    elif isinstance(given, str) and {".bim", ".map"}.intersection(Path(given.lower()).suffixes):
        names = set(_column(rows, 1))
    else:
        rows = rows[header[0] + 1 :] if header else rows
        words = {cell for row in rows for cell in row}
        return words.union(map(" ".join, rows)), len(words) if len(rows) == 1 else len(set(map(tuple, rows)))
    return names, len(names)
