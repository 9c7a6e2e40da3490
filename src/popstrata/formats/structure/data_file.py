"""A STRUCTURE file with all that its parameters say it holds: flags, locations and recessive alleles too."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata.formats.structure.alleles import individual_codes
from popstrata.formats.structure.columns import NO_NUMBER, allele_code
from popstrata.formats.structure.fitting import fitted_layout
from popstrata.formats.structure.mainparams import Parameters
from popstrata.formats.structure.rows import survey
from popstrata_kernels.arrays import F64, I64, Bool
from popstrata_kernels.planes import MISSING

NO_RECESSIVE, UNKNOWN_DOSAGE = "", "*"


@dataclass(frozen=True)
class Tallies:
    """The percentage of allele copies that are missing, and whether each locus's recessive allele is seen."""

    missing_by_individual: F64
    missing_by_locus: F64
    recessive_seen: Bool


class DataFile:
    def __init__(self, path: Path, parameters: Parameters) -> None:
        self.path, self.parameters = path, parameters
        self.layout = fitted_layout(survey(path), parameters)
        self.n_individuals = len(self.layout.first_rows)

    def cells(self, key: str) -> list[str]:
        """The leading column that this key turns on, or nothing."""
        return self.layout.column(self.parameters.column(key))

    def numbers(self, key: str, least: int = NO_NUMBER, most: int = -NO_NUMBER) -> I64:
        """The same as whole numbers. NA is negative."""
        numbers = []
        for row, cell in zip(self.layout.first_rows, self.cells(key), strict=True):
            number = allele_code(cell or "NA")
            if number is None or not least <= number <= most:
                limits = f" from {least}" * (least > NO_NUMBER) + f" to {most}" * (most < -NO_NUMBER)
                raise InputError(
                    f"{self.path}, line {row.line}, column {self.parameters.column(key)}: {key} cannot be "
                    f"{cell[:40]!r} under this model. Write a whole number{limits}."
                )
            numbers.append(number)
        return np.array(numbers, np.int64)

    def recessive(self) -> list[str] | None:
        """Each locus's recessive allele, NO_RECESSIVE, or for polyploids UNKNOWN_DOSAGE."""
        row, values = self.layout.recessive, self.parameters.values
        if row is None:
            return None
        if self.layout.ploidy > 2 and values["MISSING"] == values["NOTAMBIGUOUS"]:
            raise InputError(
                f"NOTAMBIGUOUS equals MISSING in {self.parameters.path}. Give it another number."
            )
        codominant = UNKNOWN_DOSAGE if self.layout.ploidy > 2 else NO_RECESSIVE
        marks = {NO_NUMBER: codominant, values["NOTAMBIGUOUS"]: NO_RECESSIVE, values["MISSING"]: codominant}
        alleles = []
        for column, cell in enumerate(row.cells, start=1):
            code = allele_code(cell)
            if code is None or (code < 0 and code not in marks):
                raise InputError(
                    f"{self.path}, line {row.line}, column {column}: {cell[:40]!r} is not a recessive "
                    "allele. Write a whole number from 0, or the value of MISSING or NOTAMBIGUOUS."
                )
            alleles.append(marks.get(code, str(code)))
        return alleles

    def copy_alleles(self, path: Path) -> Tallies:
        """Write them as a .npy file of [individual, locus, copy], one individual at a time."""
        layout, rows = self.layout, individual_codes(self.path, self.layout)
        shape = self.n_individuals, layout.n_loci, layout.ploidy
        named = self.recessive() or [NO_RECESSIVE] * layout.n_loci
        recessive = np.array([int(name) if name.isdigit() else NO_NUMBER for name in named])[:, None]
        by_individual, by_locus = np.zeros(shape[0]), np.zeros(layout.n_loci)
        seen = np.zeros(layout.n_loci, np.bool_)
        with written_whole(path) as partial, partial.open("wb") as file:
            header = {"descr": np.dtype(np.int32).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call, unused-ignore]
            for n, (first, calls) in enumerate(zip(layout.first_rows, rows, strict=True)):
                file.write(calls.tobytes())
                missing, hidden = (calls == MISSING).sum(axis=1), (calls == recessive).sum(axis=1)
                if (both := (hidden > 0) & (hidden + missing < layout.ploidy)).any():
                    raise InputError(
                        f"{self.path}, line {first.line}: this individual has both the recessive allele and "
                        f"another at locus {both.argmax() + 1}. Write only the alleles that were seen."
                    )
                by_individual[n] = missing.sum()
                by_locus += missing
                seen |= hidden > 0
        return Tallies(
            100 * by_individual / (shape[1] * shape[2]), 100 * by_locus / (shape[0] * shape[2]), seen
        )
