"""The sheet of recessive alleles: a column of loci, and a column with an allele of each."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from popstrata.errors import InputError
from popstrata.formats.labels import MISSING_WORDS
from popstrata.formats.sheets import Column
from popstrata.formats.source import counted, plain_samples, some
from popstrata.formats.table import Table, read_table
from popstrata.formats.text import read_lines

log = logging.getLogger("popstrata")
_NO_ALLELE = MISSING_WORDS - {"-"} | {"-9"}


def read_recessives(path: Path, loci: list[str]) -> list[str]:
    """The recessive allele of each of these loci, or "" where the sheet gives none."""
    text, named = "\n".join(read_lines(path)), plain_samples(loci)
    words = set(re.split(r'[\s;,|"]+', text))
    if words.isdisjoint(loci) and not any(name in text for name in loci if " " in name):
        raise InputError(
            f"{path} names no locus of the genotypes, which has {some(loci, 3)}. "
            "It needs the columns locus and allele, with the loci spelled as in the genotypes."
        )
    table = read_table(path, named, "allele")
    of_locus, of_allele = _columns(path, table)
    lines, known = defaultdict(list), set(loci)
    for line, cells in table.rows:
        lines[cells[of_locus]].append(line)
    alleles = {line: _allele(cells[of_allele]) for line, cells in table.rows}
    if strangers := [name for name in lines if name not in known and alleles[lines[name][0]]]:
        found = counted(len(strangers), "locus", "loci")
        log.warning("%s names %s that the genotypes lack: %s", path, found, some(strangers))
    result = Column(str(path), alleles, [lines[name] for name in loci]).by_sample(named, alleles, "")
    if not any(result):
        raise InputError(f"{path} gives no locus an allele. Fill in its column of alleles.")
    return result


def _allele(cell: str) -> str:
    """pandas writes 152 as 152.0 in a column that has empty cells."""
    name = re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)
    return "" if name.casefold() in _NO_ALLELE else name


def _columns(path: Path, table: Table) -> tuple[int, int]:
    locus = [*table.columns_called("locus"), table.id_column][0]
    others = [j for j in range(table.width) if j != locus and any(row.cells[j] for row in table.rows)]
    alleles = table.columns_called("allele") or others
    if len(alleles) != 1:
        raise InputError(f"{path} needs one column of alleles. Name it allele in a header row.")
    return locus, alleles[0]
