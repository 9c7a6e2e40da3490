"""PLINK 1 binary files: genotypes in a bed, loci in a bim and samples in a fam."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from popstrata.blocks import SnpBlock
from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.source import Source, counted, dimensions, loci_per_block, named_loci
from popstrata.formats.text import first_bytes, plain_name

SIGNATURE = b"\x6c\x1b"
_BIM_COLUMNS = ["chromosome", "ID", "centimorgans", "position", "allele 1", "allele 2"]


def open_bed(path: Path) -> Source:
    bed, bim, fam = plink.whole_set(path, "bed")
    samples, label_problem = plink.read_fam(fam)
    n, n_loci = len(samples), sum(1 for _ in plink.rows(bim))
    _check_bed(bed, bim, fam, n, n_loci)

    def blocks(block_bytes: int) -> Iterator[SnpBlock]:
        lines, step = plink.rows(bim), loci_per_block(block_bytes, 2 * n)
        with bed.open("rb") as file:
            file.seek(3)
            for start in range(0, n_loci, step):
                table, positions = plink.locus_table(bim, list(islice(lines, step)), start, _BIM_COLUMNS)
                alleles, allele_start = table[:, 4:].ravel(), 2 * np.arange(len(table) + 1)
                loci = named_loci(start, table[:, 1], table[:, 0], positions, alleles, allele_start)
                codes = np.empty((len(loci), -(-n // 4)), np.uint8)
                if file.readinto(codes.data) < codes.size:
                    raise InputError(f"{bed} became shorter while it was read. Let its writer finish first.")
                yield SnpBlock(loci, codes, n)

    return Source(samples, n_loci, f"{bed}: PLINK bed, {dimensions(n, n_loci)}", blocks, label_problem)


def _check_bed(bed: Path, bim: Path, fam: Path, n: int, n_loci: int) -> None:
    header = first_bytes(bed, 3)
    if plain_name(bed) != bed:
        raise InputError(f"{bed} is compressed. Unpack it: only the bim and the fam may be.")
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
