"""The layout that a STRUCTURE parameter file states."""

import re
from dataclasses import dataclass
from pathlib import Path

from popstrata.errors import InputError
from popstrata.formats.source import ReadOptions
from popstrata.formats.text import read_lines

_DEFINE = re.compile(r"\s*#define\s+(\w+)\s+(\S+?)(?:\s|//|$)", re.IGNORECASE)
_DEFAULTS = {"PLOIDY": 2, "MISSING": -9} | dict.fromkeys(
    (
        *("NUMINDS", "NUMLOCI", "ONEROWPERIND", "MARKERNAMES", "RECESSIVEALLELES", "MAPDISTANCES"),
        *("LABEL", "POPDATA", "POPFLAG", "LOCDATA", "PHENOTYPE", "EXTRACOLS", "PHASEINFO"),
    ),
    0,
)


@dataclass(frozen=True)
class Parameters:
    path: Path
    options: ReadOptions
    n_individuals: int  # 0 if not stated, as when it is given on STRUCTURE's command line
    n_loci: int
    phase_rows: bool

    def widths(self, n_cells: int) -> list[int] | None:
        """The width of each row, negative for a row of phases, if a file of `n_cells` fits."""
        given = {name: value or 0 for name, value in vars(self.options).items()}
        rows, loci = given["rows_per_individual"], self.n_loci
        individual = [given["leading_columns"] + loci * given["ploidy"] // rows] * rows
        individual += [-loci] * self.phase_rows
        size = sum(map(abs, individual))
        if not loci or n_cells != given["header_rows"] * loci + self.n_individuals * size:
            return None
        widths: list[int] = [loci] * given["header_rows"] + individual * self.n_individuals
        return widths


def read_mainparams(path: Path) -> Parameters:
    stated = {}
    for number, line in enumerate(read_lines(path), 1):
        define = _DEFINE.match(line)
        if define and (name := define[1].upper()) in _DEFAULTS:
            least = {"MISSING": -(10**9), "PLOIDY": 1}.get(name, 0)
            if not re.fullmatch(r"-?[0-9]{1,9}", define[2]) or int(define[2]) < least:
                raise InputError(
                    f"{path}, line {number}: {name} cannot be {define[2][:40]!r}. Give it a whole number"
                    + ("." if name == "MISSING" else f" of at least {least}.")
                )
            stated[name] = int(define[2])
    if not stated:
        raise InputError(f"{path} has no lines like '#define NUMLOCI 10'. Give STRUCTURE's mainparams file.")
    value = _DEFAULTS | stated
    on = {name: int(number != 0) for name, number in value.items()}
    described = sum(on[name] for name in ("LABEL", "POPDATA", "POPFLAG", "LOCDATA", "PHENOTYPE"))
    options = ReadOptions(
        header_rows=on["MARKERNAMES"] + on["RECESSIVEALLELES"] + on["MAPDISTANCES"],
        leading_columns=described + value["EXTRACOLS"],
        id_column=on["LABEL"],
        population_column=on["POPDATA"] * (on["LABEL"] + 1),
        phenotype_column=on["PHENOTYPE"] * described,
        rows_per_individual=1 if on["ONEROWPERIND"] else value["PLOIDY"],
        ploidy=value["PLOIDY"],
        missing_code=value["MISSING"],
    )
    return Parameters(path, options, value["NUMINDS"], value["NUMLOCI"], bool(on["PHASEINFO"]))
