"""STRUCTURE's parameter files, and the layout of the data that they state."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from popstrata.errors import InputError
from popstrata.formats.read_options import ReadOptions
from popstrata.formats.structure.rows import HEAD_COLUMNS
from popstrata.formats.text import read_lines
from popstrata_kernels.planes import MAX_PLOIDY

log = logging.getLogger("popstrata")
# STRUCTURE takes the word after every #, wherever it stands. So ##define is a comment, and //#define is not.
_DEFINE = re.compile(r"#\s*(?:define\s+(\w+)(?=(.*?)(?://|#\s*define\s|$))|\S+)", re.IGNORECASE)
LEADING_KEYS = ("LABEL", "POPDATA", "POPFLAG", "LOCDATA", "PHENOTYPE")
HEADER_KEYS = ("MARKERNAMES", "RECESSIVEALLELES", "MAPDISTANCES")
LAYOUT_DEFAULTS = {"PLOIDY": 2, "MISSING": -9, "NOTAMBIGUOUS": -939} | dict.fromkeys(
    ("NUMINDS", "NUMLOCI", "ONEROWPERIND", *HEADER_KEYS, *LEADING_KEYS, "EXTRACOLS", "PHASEINFO"), 0
)
_LIMITS: dict[str, tuple[int, ...]] = {
    "MISSING": (),
    "NOTAMBIGUOUS": (),
    "PLOIDY": (1, MAX_PLOIDY),
    "EXTRACOLS": (0, HEAD_COLUMNS - 1 - len(LEADING_KEYS)),
}


class Defined(NamedTuple):
    """A key's value as it was written, and where."""

    key: str
    text: str
    place: str
    other_remedy: str = ""

    def refused(self, remedy: str) -> InputError:
        return InputError(
            f"{self.place}: {self.key} cannot be {self.text[:40]!r}. {remedy}{self.other_remedy}"
        )

    def number(self, least: float = -math.inf, most: float = math.inf, whole: bool = False) -> float:
        """The first word. STRUCTURE would read 100,000 as 100 and 0,5 as 0, so those are refused."""
        word = (self.text.split() or [""])[0]
        value = float(word) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word, re.I) else math.nan
        grouped = re.match(r"\d+\s\d{3}\b", self.text)
        if grouped or not (math.isfinite(value) and least <= value <= most) or (whole and value % 1):
            limits = f" from {least:g} to {most:g}" if most < math.inf else f" of at least {least:g}"
            kind = "a whole number" if whole else "a number"
            marks = ", with no commas or spaces in it" * bool(grouped or "," in word)
            raise self.refused(f"Give it {kind}{limits * (least > -math.inf)}{marks}.")
        return value

    def whole(self, least: float = -math.inf, most: float = math.inf) -> int:
        return int(self.number(least, most, whole=True))


def read_defined(*paths: Path) -> dict[str, Defined]:
    """Every key in these files, unchecked, since a flag may override it. The last definition counts."""
    defined = {}
    for path in paths:
        for number, line in enumerate(read_lines(path), 1):
            for found in filter(itemgetter(1), _DEFINE.finditer(line)):
                key, place = found[1].upper(), f"{path}, line {number}"
                defined[key] = Defined(key, found[2].strip(), place)
                if re.search("//|/\\*", line[: found.start()]):
                    log.warning(
                        "%s: %s counts, as in STRUCTURE. To comment it out, write ##define.", place, key
                    )
    return defined


@dataclass(frozen=True)
class Parameters:
    """The layout. NUMINDS and NUMLOCI are 0 if not stated, as when they are on STRUCTURE's command line."""

    path: Path
    values: Mapping[str, int]

    def on(self, *keys: str) -> int:
        """How many of these switches are on."""
        return sum(self.values[key] != 0 for key in keys)

    def column(self, key: str) -> int:
        """The number of one of the leading columns, or 0 if the file does not have it."""
        return self.on(key) * self.on(*LEADING_KEYS[: LEADING_KEYS.index(key) + 1])

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(
            header_rows=self.on(*HEADER_KEYS),
            leading_columns=self.on(*LEADING_KEYS) + self.values["EXTRACOLS"],
            id_column=self.column("LABEL"),
            population_column=self.column("POPDATA"),
            phenotype_column=self.column("PHENOTYPE"),
            rows_per_individual=1 if self.on("ONEROWPERIND") else self.values["PLOIDY"],
            ploidy=self.values["PLOIDY"],
            missing_code=self.values["MISSING"],
        )

    @property
    def row_width(self) -> int:
        columns = self.values["PLOIDY"] if self.on("ONEROWPERIND") else 1
        return self.on(*LEADING_KEYS) + self.values["EXTRACOLS"] + self.values["NUMLOCI"] * columns

    def widths(self, n_cells: int) -> list[int] | None:
        """The width of each row, negative for a row of phases, if a file of `n_cells` fits."""
        loci, n, header_rows = self.values["NUMLOCI"], self.values["NUMINDS"], self.on(*HEADER_KEYS)
        individual = [self.row_width] * (self.options.rows_per_individual or 1) + [-loci] * self.on(
            "PHASEINFO"
        )
        if not loci or n_cells != header_rows * loci + n * sum(map(abs, individual)):
            return None
        return [loci] * header_rows + individual * n


def stated_layout(path: Path, defined: Mapping[str, Defined]) -> Parameters:
    if not defined.keys() & LAYOUT_DEFAULTS.keys():
        raise InputError(f"{path} has no lines like '#define NUMLOCI 10'. Give STRUCTURE's mainparams file.")
    stated = {key: defined[key].whole(*_LIMITS.get(key, (0,))) for key in LAYOUT_DEFAULTS if key in defined}
    return Parameters(path, LAYOUT_DEFAULTS | stated)


def read_mainparams(path: Path) -> Parameters:
    return stated_layout(path, read_defined(path))
