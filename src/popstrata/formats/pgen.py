"""PLINK 2's files: genotypes in a pgen, read through pgenlib, loci in a pvar and samples in a psam."""

import contextlib
import logging
import os
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from popstrata.blocks import Block, snp_block
from popstrata.errors import InputError
from popstrata.formats import plink
from popstrata.formats.dosages import HardCaller
from popstrata.formats.source import Source, counted, dimensions, loci_per_block, named_loci, some
from popstrata.formats.text import first_bytes, read_lines
from popstrata.genotypes import CallBlock, Loci, Samples, offsets
from popstrata_kernels.arrays import I8, I64
from popstrata_kernels.planes import MISSING

log = logging.getLogger("popstrata")

_AS_IN_A_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_NEEDED = ("ID", "POS", "REF", "ALT")
_NOT_PHENOTYPES = ("FID", "IID", "SID", "PAT", "MAT", "SEX")
_MAX_ALLELES = 255


def open_pgen(path: Path, threshold: float | None) -> Source:
    pgen, pvar, psam = plink.whole_set(path, "pgen")
    samples, label_problem = _read_psam(psam)
    n, columns, remarks = len(samples), _pvar_columns(pvar), dict[Path, str]()
    allele_start = offsets(_allele_counts(pvar, columns.index("ALT")))
    n_loci = len(allele_start) - 1
    if not n_loci:
        raise InputError(f"{pvar} lists no loci. Export the data again.")
    with _opened(pgen, n, allele_start):
        imputed = _may_hold_dosages(pgen)

    def blocks(block_bytes: int) -> Iterator[Block]:
        caller, step = HardCaller(threshold), loci_per_block(block_bytes, (12 if imputed else 8) * n)
        with _opened(pgen, n, allele_start) as reader:
            for start, loci in _loci(pvar, columns, step):
                dosages, many = np.empty((len(loci), n), np.int8), np.diff(loci.allele_start) > 2
                if imputed:
                    two = (start + np.flatnonzero(~many)).astype(np.uint32)
                    exact = np.empty((len(two), n), np.float32)
                    reader.read_dosages_list(two, exact)
                    dosages[~many] = caller.whole(exact)
                else:
                    reader.read_range(start, start + len(loci), dosages)
                yield _with_many(reader, start, loci, dosages) if many.any() else snp_block(loci, dosages)
        if caller.fractional:
            remarks[pgen] = caller.remark(pgen)

    description = f"{pgen}: PLINK 2 pgen, {dimensions(n, n_loci)}"
    return Source(samples, n_loci, description, blocks, label_problem, remarks)


def _with_many(reader: Any, start: int, loci: Loci, dosages: I8) -> CallBlock:
    """A block in which some loci have more than two alleles."""
    counts, n = np.diff(loci.allele_start), dosages.shape[1]
    calls = np.empty((len(loci), 2, n), np.int8 if counts.max() <= 127 else np.int16)
    np.clip(dosages, np.int8(MISSING), np.int8(1), out=calls[:, 0])
    np.clip(dosages >> 1, np.int8(MISSING), np.int8(1), out=calls[:, 1])
    pairs = np.empty(2 * n, np.int32)
    for locus in np.flatnonzero(counts > 2).tolist():
        reader.read_alleles(start + locus, pairs)
        if pairs.max() >= counts[locus]:
            raise RuntimeError(f"{loci.names[locus]} has more alleles than are listed")
        calls[locus] = pairs.clip(MISSING).reshape(n, 2).T
    return CallBlock(loci, calls)


@contextlib.contextmanager
def _opened(pgen: Path, n: int, allele_start: I64) -> Iterator[Any]:
    try:
        import pgenlib
    except ImportError as error:
        raise InputError(
            f"Reading {pgen} needs pgenlib, which is not installed. Install it, or convert the file with: "
            f"plink2 --pfile {pgen.with_suffix('')} --max-alleles 2 --make-bed --out NEW"
        ) from error
    n_loci = len(allele_start) - 1
    many = allele_start.astype(np.uintp) if allele_start[-1] > 2 * n_loci else None
    try:
        with pgenlib.PgenReader(os.fsencode(pgen), n, n_loci, allele_idx_offsets=many) as reader:
            yield reader
    except RuntimeError as error:
        raise InputError(
            f"{pgen} cannot be read as the genotypes of {dimensions(n, n_loci)} ({str(error).strip()}). "
            "A file is damaged, or the three do not belong together: copy or export them again."
        ) from error


def _may_hold_dosages(pgen: Path) -> bool:
    """Not by its storage mode, or where its header gives each record's type in only four bits."""
    header = first_bytes(pgen, 12)
    return header[2] > 2 and not (header[2] == 0x10 and header[11] & 15 < 4)


def _header(path: Path, first_names: tuple[str, ...]) -> list[str] | None:
    lines = (line.replace('"', "").strip() for line in read_lines(path))
    comments = takewhile(lambda line: line[:1] in "#", lines)
    titles = [line[1:].split() for line in comments if line[1:].upper().startswith(first_names)]
    return titles[-1] if titles else None


def _pvar_columns(pvar: Path) -> list[str]:
    """Up to the last that is needed."""
    header = _header(pvar, ("CHROM",))
    if header is None:
        short = len(next(plink.rows(pvar), "").split()) == 5
        return [name for name in _AS_IN_A_BIM if not (short and name == "CM")]
    names = [name.upper() for name in header]
    if lacking := [name for name in _NEEDED if name not in names]:
        raise InputError(f"The #CHROM line of {pvar} lacks {some(lacking)}. Write it again with plink2.")
    return names[: 1 + max(map(names.index, _NEEDED))]


def _allele_counts(pvar: Path, alt: int) -> I64:
    alts = (
        "".join(line.split(None, alt + 1)[alt : alt + 1]) if "," in line else "" for line in plink.rows(pvar)
    )
    counts = np.fromiter((2 + cell.count(",") for cell in alts), np.int64)
    if counts.max(initial=0) > _MAX_ALLELES:
        raise InputError(
            f"{pvar}, {plink.place(pvar, int(counts.argmax()))}: {counts.max():,} alleles, and a pgen "
            f"holds at most {_MAX_ALLELES}. Write it again with plink2."
        )
    return counts


def _loci(pvar: Path, columns: list[str], step: int) -> Iterator[tuple[int, Loci]]:
    width, start, rows = len(columns), 0, plink.rows(pvar)
    titles = ["position" if name == "POS" else name for name in columns]

    def needed(line: str) -> str:
        # A space within a cell must not push a needed one out, and so go unnoticed.
        cells = line.split("\t", width)
        return " ".join((cells if len(cells) >= width and all(cells) else line.split(None, width))[:width])

    while lines := list(map(needed, islice(rows, step))):
        table, positions = plink.locus_table(pvar, lines, start, titles)
        names, refs, alts = (table[:, columns.index(name)] for name in ("ID", "REF", "ALT"))
        alleles = [[ref, *alt.split(",")] for ref, alt in zip(refs, alts, strict=True)]
        flat = np.array(list(chain.from_iterable(alleles)), object)
        yield start, named_loci(start, names, table[:, 0], positions, flat, offsets(list(map(len, alleles))))
        start += len(lines)


def _read_psam(psam: Path) -> tuple[Samples, str | None]:
    header = _header(psam, ("FID", "IID"))
    if header is None:
        return plink.read_fam(psam)
    names, rows = [name.upper() for name in header], [line.split() for line in plink.rows(psam)]
    if "IID" not in names:
        raise InputError(f"The header of {psam} has no column IID. Write it again with plink2.")
    for i, row in enumerate(rows):
        if len(row) != len(header):
            raise InputError(
                f"{psam}, {plink.place(psam, i)}: {counted(len(row), 'column')} where the header has "
                f"{len(header)}. Write NA in empty cells, and remove spaces from IDs."
            )
    others = [name for name in names if name not in _NOT_PHENOTYPES]
    phenotype = next((name for name in others if name in ("PHENO1", "PHENO", "PHENOTYPE")), "")
    taken = phenotype or (others[0] if len(others) == 1 else "")
    places = [names.index(name) if name in names else None for name in (*plink.PEDIGREE[:5], taken)]
    cells = [["" if j is None else row[j] for j in places] for row in rows]
    samples, problem = plink.pedigree_samples(psam, cells, f"Column {taken}")
    if others and not phenotype and (problem or not taken):  # they may be populations or covariates
        log.info(f"To take labels from one of {some(others)}, give --pheno {psam} and --pheno-name.")
        problem = None
    return samples, problem
