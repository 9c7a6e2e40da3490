"""What PLINK's bed, pgen and ped sets share: their names, and the text that lists samples and loci."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.labels import THOUSANDS, as_number, own_labels
from popstrata.formats.source import MAX_INDIVIDUALS, check_size, counted
from popstrata.formats.text import COMPRESSED, plain_name, read_text
from popstrata.genotypes import FEMALE, MALE, UNKNOWN_SEX, Samples
from popstrata_kernels.arrays import I64, Array

SETS = {"bed": (".bed", ".bim", ".fam"), "pgen": (".pgen", ".pvar", ".psam"), "ped": (".ped", ".map")}
PEDIGREE = ("FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE")
_STAND_INS = {".pvar": ".bim", ".psam": ".fam"}
_MAX_POSITION = 2**53
_SEXES = dict.fromkeys(("1", "1.0", "m", "male"), MALE) | dict.fromkeys(("2", "2.0", "f", "female"), FEMALE)


def file_set(path: Path, kind: str) -> list[Path]:
    """The files that any one of them, or their prefix, stands for. Each may be compressed."""
    suffixes, plain = SETS[kind], plain_name(path)
    own = plain.suffix.lower() in (*suffixes, *_STAND_INS.values())
    prefix, case = (
        plain.with_suffix("") if own else path,
        str.upper if own and plain.suffix.isupper() else str.lower,
    )

    def find(suffix: str) -> Path:
        endings = (suffix, _STAND_INS.get(suffix, suffix))
        names = [
            Path(f"{prefix}{case(ending)}{packing}") for ending in endings for packing in ("", *COMPRESSED)
        ]
        return path if path in names else next(filter(Path.is_file, names), names[0])

    return list(map(find, suffixes))


def set_kind(path: Path) -> str | None:
    """Which set a path names, if any. A prefix means the bed if there is one, and otherwise the pgen."""
    suffix = plain_name(path).suffix.lower()
    present = (kind for kind in SETS if file_set(path, kind)[0].is_file())
    if suffix in _STAND_INS.values():
        return "pgen" if next(present, None) == "pgen" else "bed"
    named = next((kind for kind, suffixes in SETS.items() if suffix in suffixes), None)
    return named or (None if path.is_file() else next(present, None))


def whole_set(path: Path, kind: str) -> list[Path]:
    files = file_set(path, kind)
    for file in files:
        if not file.is_file():
            raise InputError(
                f"{file} does not exist. This PLINK data is the files {', '.join(SETS[kind])} with one "
                "prefix: put them in one folder."
            )
    return files


def _lines(path: Path) -> Iterator[str]:
    """Every line, stripped. Comments are empty."""
    has_comments = plain_name(path).suffix.lower() not in SETS["bed"]

    def split(text: str) -> Iterator[str]:
        # R puts quotes around text unless it is told not to.
        lines = map(str.strip, text.replace('"', "").removesuffix("\n").split("\n"))
        return ("" if line[:1] == "#" else line for line in lines) if has_comments else lines

    return chain.from_iterable(map(split, read_text(path)))


def rows(path: Path) -> Iterator[str]:
    return filter(None, _lines(path))


def place(path: Path, row: int) -> str:
    """Blank lines and comments are not rows. They are counted only when a message needs it."""
    numbers = (number for number, line in enumerate(_lines(path), 1) if line)
    return f"line {next(islice(numbers, row, None))}"


def read_fam(fam: Path) -> tuple[Samples, str | None]:
    lines = list(islice(rows(fam), MAX_INDIVIDUALS + 1))
    check_size(fam, len(lines), MAX_INDIVIDUALS, "individuals")
    # Tabs let IDs hold spaces.
    tabs = all(line.count("\t") >= 5 for line in lines)
    cells = [line.split("\t" if tabs else None) for line in lines]
    width = max(6, min(map(len, cells), default=0))
    for i, row in enumerate(cells):
        if len(row) != width:
            raise InputError(
                f"{fam}, {place(fam, i)}: {counted(len(row), 'column')} where {width} were "
                "expected (family, ID, father, mother, sex, phenotype). Complete the line, or remove spaces "
                "from its IDs."
            )
    return pedigree_samples(fam, cells)


def pedigree_samples(
    path: Path, cells: list[list[str]], phenotype: str = "Column 6"
) -> tuple[Samples, str | None]:
    """From each individual's family, ID, father, mother, sex and phenotype. Also why labels were left out."""
    if not cells:
        raise InputError(f"{path} lists no individuals. Export the data again.")
    families, ids, sexes, phenotypes = ([row[j].strip() for row in cells] for j in (0, 1, 4, 5))
    labels, problem = own_labels(phenotypes, f"{phenotype} of {path}", lambda i: place(path, i), plink=True)
    codes = np.array([_SEXES.get(sex.casefold(), UNKNOWN_SEX) for sex in sexes], np.int8)
    return Samples(ids, families, [""] * len(ids), labels, codes), problem


def locus_table(path: Path, lines: list[str], start: int, columns: list[str]) -> tuple[Array, I64]:
    """The cells and the positions in the rows of a bim or a map from `start` on."""

    def problem(i: int, text: str) -> InputError:
        return InputError(f"{path}, {place(path, start + i)}: {text}")

    # One split is much quicker than one for each line. Text never holds a NUL, so that marks the lines' ends.
    words, width = " \0 ".join([*lines, ""]).split(), len(columns) + 1
    if words[width - 1 :: width] != ["\0"] * len(lines):
        i = next(i for i, line in enumerate(lines) if len(line.split()) != len(columns))
        raise problem(
            i,
            f"{counted(len(lines[i].split()), 'column')} where {len(columns)} were expected "
            f"({', '.join(columns)}). Put spaces or tabs between columns, and none within names.",
        )
    table = np.fromiter(words, object, len(words)).reshape(-1, width)[:, :-1]
    cells = words[columns.index("position") :: width]
    if "".join(cells).isdecimal():
        positions = np.fromiter(map(float, cells), np.float64, len(cells))
    else:  # R writes 100000 as 1e+05
        positions = np.array([None if THOUSANDS.fullmatch(c) else as_number(c) for c in cells], np.float64)
    valid = (positions >= 0) & (positions < _MAX_POSITION) & (positions == positions.round())
    if not valid.all():
        i = int(valid.argmin())
        raise problem(
            i,
            f"the position is {cells[i][:40]!r}. Write a whole number in plain digits, or 0 if unknown. "
            "Loci with negative positions are dropped by plink --make-bed.",
        )
    if "." in "".join(words[::width]):  # pandas writes chromosome 1 as 1.0 in a column of floats
        table[:, 0] = [re.sub(r"^(\d+)\.0$", r"\1", name) for name in table[:, 0]]
    return table, positions.astype(np.int64)
