"""PLINK 1 binary files: genotypes in a bed, loci in a bim and samples in a fam."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.arrays import dosage_calls
from popstrata.formats.labels import as_number, own_labels
from popstrata.formats.source import Source, counted, loci_per_block, named_loci
from popstrata.formats.text import first_bytes, read_lines
from popstrata.genotypes import CallBlock, Loci, Samples

SUFFIXES = (".bed", ".bim", ".fam")
SIGNATURE = b"\x6c\x1b"
_MAX_POSITION = 2**53


def file_set(path: Path) -> list[Path]:
    """The bed, bim and fam that any one of them, or their prefix, stands for."""
    prefix = path.with_suffix("") if path.suffix.lower() in SUFFIXES else path
    case = str.upper if path.suffix in map(str.upper, SUFFIXES) else str.lower
    return [Path(f"{prefix}{case(suffix)}") for suffix in SUFFIXES]


def open_bed(path: Path) -> Source:
    bed, bim, fam = files = file_set(path)
    for file in files:
        if not file.is_file():
            raise InputError(
                f"{file} does not exist. PLINK data is a .bed, a .bim and a .fam file with one prefix: "
                "put all three in one folder."
            )
    samples, label_problem = _read_fam(fam)
    n, n_loci = len(samples), sum(1 for _ in _lines(bim))
    _check_bed(bed, bim, fam, n, n_loci)

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        import bed_reader

        lines, step = _lines(bim), loci_per_block(block_bytes, 6 * n)
        # With the counts given, bed-reader leaves the text files alone. It would load them whole.
        with bed_reader.open_bed(bed, iid_count=n, sid_count=n_loci, count_A1=False, num_threads=1) as reader:
            for start in range(0, n_loci, step):
                loci = _parse_bim(bim, list(islice(lines, step)), start)
                dosages = reader.read(np.s_[:, start : start + step], dtype="int8", order="F")
                yield CallBlock(loci, dosage_calls(dosages.T))

    size = f"{counted(n, 'individual')} × {counted(n_loci, 'locus', 'loci')}"
    return Source(samples, n_loci, f"{bed}: PLINK bed, {size}", blocks, label_problem)


def _lines(path: Path) -> Iterator[str]:
    return filter(None, map(str.strip, read_lines(path)))


def _line_number(path: Path, row: int) -> int:
    """Blank lines are not rows. They are counted only when a message needs it."""
    return next(islice((i for i, line in enumerate(read_lines(path), 1) if line.strip()), row, None))


def _read_fam(fam: Path) -> tuple[Samples, str | None]:
    lines = list(_lines(fam))
    if not lines:
        raise InputError(f"{fam} lists no individuals. Export the data again.")
    # Tabs let IDs hold spaces.
    tabs = all(line.count("\t") >= 5 for line in lines)
    rows = [[cell.strip() for cell in line.split("\t" if tabs else None)] for line in lines]
    width = max(6, min(map(len, rows)))
    for i, row in enumerate(rows):
        if len(row) != width:
            raise InputError(
                f"{fam}, line {_line_number(fam, i)}: {counted(len(row), 'column')} where {width} were "
                "expected (family, ID, father, mother, sex, phenotype). Complete the line, or remove spaces "
                "from its IDs."
            )
    labels, problem = own_labels(
        [row[5] for row in rows], f"Column 6 of {fam}", lambda i: f"line {_line_number(fam, i)}", plink=True
    )
    return Samples([row[1] for row in rows], [row[0] for row in rows], [""] * len(rows), labels), problem


def _check_bed(bed: Path, bim: Path, fam: Path, n: int, n_loci: int) -> None:
    header = first_bytes(bed, 3)
    if header != SIGNATURE + b"\x01":
        if header == SIGNATURE + b"\x00":
            raise InputError(
                f"{bed} is in PLINK's old individual-major order. "
                f"Convert it with: plink --bfile {bed.with_suffix('')} --make-bed --out NEW"
            )
        raise InputError(
            f"{bed} does not begin as a PLINK bed file does. Write it again with plink --make-bed."
        )
    size, expected = bed.stat().st_size, 3 + n_loci * -(-n // 4)
    if size != expected:
        raise InputError(
            f"{bed} has {size:,} bytes, but the {counted(n, 'individual')} in {fam.name} and "
            f"{counted(n_loci, 'locus', 'loci')} in {bim.name} need {expected:,}. A file is cut short, "
            "or the three do not belong together: copy or export them again."
        )


def _parse_bim(bim: Path, lines: list[str], start: int) -> Loci:
    def problem(i: int, text: str) -> InputError:
        return InputError(f"{bim}, line {_line_number(bim, start + i)}: {text}")

    widths = np.fromiter(map(len, map(str.split, lines)), np.int64, len(lines))
    if (widths != 6).any():
        i = int((widths != 6).argmax())
        raise problem(
            i,
            f"{counted(int(widths[i]), 'column')} where 6 were expected (chromosome, ID, centimorgans, "
            "position and two alleles). Complete the line, or remove spaces from its names.",
        )
    table = np.array(" ".join(lines).split(), object).reshape(-1, 6)
    try:
        positions = table[:, 3].astype(np.float64)  # R writes 100000 as 1e+05
    except ValueError:
        positions = np.array([as_number(cell) for cell in table[:, 3]], np.float64)
    valid = (positions >= 0) & (positions < _MAX_POSITION) & (positions == positions.round())
    if not valid.all():
        i = int(valid.argmin())
        raise problem(
            i,
            f"the position is {table[i, 3][:40]!r}. Write a whole number, or 0 if it is unknown. "
            "Loci with negative positions are dropped by plink --make-bed.",
        )
    allele_start = 2 * np.arange(len(lines) + 1)
    return named_loci(
        start, table[:, 1], table[:, 0], positions.astype(np.int64), table[:, 4:].ravel(), allele_start
    )
