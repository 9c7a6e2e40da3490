"""Labels and populations from sheets, matched to the samples by ID."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.labels import as_number, describe_labels, parse_labels
from popstrata.formats.source import counted, some
from popstrata.formats.table import Row, Table, read_table
from popstrata.genotypes import UNLABELLED, Samples
from popstrata_kernels.arrays import I8

log = logging.getLogger("popstrata")
Value = TypeVar("Value")
_NO_GROUP = {"", ".", "?", "NA", "N/A", "#N/A", "NaN", "nan", "-9"}


@dataclass(frozen=True)
class Column:
    name: str  # for messages
    cells: dict[int, str]  # by line
    lines: list[list[int]]  # each sample's

    def place(self, sample: int) -> str:
        return f"line {self.lines[sample][0]}"

    def by_sample(self, samples: Samples, values: dict[int, Value], unknown: Value) -> list[Value]:
        """Each sample's value, given each line's."""
        for name, lines in zip(samples.ids, self.lines, strict=True):
            for line in lines[1:]:
                if values[line] != values[lines[0]]:
                    raise InputError(
                        f"{self.name} has two values for {name}: {self.cells[lines[0]]!r} on line {lines[0]} "
                        f"and {self.cells[line]!r} on line {line}. Remove one of the rows."
                    )
        return [values[lines[0]] if lines else unknown for lines in self.lines]


def read_labels(path: Path, column: str | None, samples: Samples) -> I8:
    """Each sample's label, from the column with this name or number, or else the only one."""
    sheet = _read_column(path, column, samples, "--pheno-name")
    ours = {line for lines in sheet.lines for line in lines}
    # Other individuals' rows show whether 1 is a case or a control. Notes and totals do not.
    lines = [line for line, cell in sheet.cells.items() if line in ours or as_number(cell) in (0, 1, 2)]
    parsed = parse_labels([sheet.cells[line] for line in lines], sheet.name, lambda i: f"line {lines[i]}")
    labels = np.array(sheet.by_sample(samples, dict(zip(lines, parsed, strict=True)), UNLABELLED), np.int8)
    if (labels == UNLABELLED).all():
        raise InputError(f"{sheet.name} labels none of the individuals. Choose another with --pheno-name.")
    log.info("%s gives %s", sheet.name, describe_labels(labels))
    return labels


def read_groups(path: Path, column: str | None, samples: Samples) -> list[str]:
    """Each sample's population, or "" where it is unknown."""
    sheet = _read_column(path, column, samples, "--populations-name")
    names = {line: "" if cell in _NO_GROUP else cell for line, cell in sheet.cells.items()}
    groups = sheet.by_sample(samples, names, "")
    if not any(groups):
        raise InputError(
            f"{sheet.name} is empty for every individual. Choose another with --populations-name."
        )
    report_spellings(groups, sheet.name)
    found, unknown = counted(len(set(groups) - {""}), "population"), counted(groups.count(""), "individual")
    log.info("%s gives %s, and none for %s", sheet.name, found, unknown)
    return groups


def report_spellings(groups: list[str], source: str) -> None:
    spellings = defaultdict(list)
    for group in dict.fromkeys(groups):
        spellings[unicodedata.normalize("NFKC", group).casefold().rstrip(".")].append(group)
    for alike in spellings.values():
        if len(alike) > 1:
            log.warning("%s has %s, which count as different populations", source, " and ".join(alike))


def _read_column(path: Path, column: str | None, samples: Samples, option: str) -> Column:
    table = read_table(path, samples, column)
    return next(matched_columns(path, table, [choose_column(path, table, column, option)], samples))


def matched_columns(path: Path, table: Table, chosen: list[int], samples: Samples) -> Iterator[Column]:
    lines = _match(path, table, samples)
    absent = [name for name, found in zip(samples.ids, lines, strict=True) if not found]
    if len(absent) == len(samples):
        raise InputError(
            f"No row of {path} has both the family and the ID of an individual, such as "
            f"{samples.families[0]} {samples.ids[0]}. Spell them as in the fam file."
        )
    if absent:
        log.warning("%s has no row for %s: %s", path, counted(len(absent), "individual"), some(absent))
    for j in chosen:
        name = repr(table.name(j)) if table.name(j) else j + 1
        yield Column(f"Column {name} of {path}", {line: cells[j] for line, cells in table.rows}, lines)


def choose_column(path: Path, table: Table, wanted: str | None, option: str) -> int:
    candidates = table.value_columns()
    choices = some([table.name(j) or str(j + 1) for j in candidates], 20)
    if wanted is None:
        if len(candidates) > 1:
            raise InputError(f"{path} has several columns ({choices}). Choose one with {option}.")
        if not candidates and table.family_column is None:
            raise InputError(f"{path} has only a column of IDs. Add a column of values beside it.")
        if not candidates:
            raise InputError(f"{path} has only families and IDs. Add a column, or choose one with {option}.")
        return candidates[0]
    found = table.columns_called(wanted)
    if len(found) > 1:
        raise InputError(
            f"{path} has {len(found)} columns named {wanted!r}. Give {option} a column's number."
        )
    if found:
        return found[0]
    lacks = f"no column {wanted!r}" if table.header else f"no header row that names {wanted!r}"
    raise InputError(f"{path} has {lacks}. Give {option} one of: {choices}.")


def _match(path: Path, table: Table, samples: Samples) -> list[list[int]]:
    """Each sample's lines: by ID where that is unique, and by family and ID where it is not."""
    rows: dict[str, list[Row]] = defaultdict(list)
    by_family: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row in table.rows:
        rows[row.cells[table.id_column]].append(row)
        if table.family_column is not None:
            by_family[row.cells[table.family_column], row.cells[table.id_column]].append(row.line)
    full_names = list(zip(samples.families, samples.ids, strict=True))
    id_counts, full_counts = Counter(samples.ids), Counter(full_names)
    lines = []
    for family, name in full_names:
        if id_counts[name] == 1:
            lines.append(by_family.get((family, name)) or [row.line for row in rows[name]])
        elif rows[name] and (full_counts[family, name] > 1 or table.family_column is None):
            remedy = "Add a column FID to the sheet" if full_counts[family, name] == 1 else "Rename them"
            raise InputError(
                f"{id_counts[name]} individuals in the genotypes have the ID {name}, so line "
                f"{rows[name][0].line} of {path} could mean any of them. {remedy}."
            )
        else:
            lines.append(by_family[family, name])
    return lines
