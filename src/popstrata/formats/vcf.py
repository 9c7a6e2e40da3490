"""VCF and BCF, through cyvcf2."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.dosages import HardCaller
from popstrata.formats.source import MAX_ALLELES, Source, counted, loci_per_block, named_loci, plain_samples
from popstrata.formats.text import first_bytes, unpacked
from popstrata.genotypes import CallBlock, offsets
from popstrata_kernels.arrays import I16, Array
from popstrata_kernels.planes import ABSENT, MAX_PLOIDY, MISSING
from popstrata_kernels.repacking import turn_calls

# The empty block that ends every BGZF file.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_AGAIN = "Copy or export it again."


class _Record(NamedTuple):
    place: int
    name: str
    chromosome: str
    position: int
    alleles: list[str]
    calls: I16  # [individual, copy], and a last column for phase


def open_vcf(path: Path, threshold: float | None) -> Source:
    _check_end(path)
    with _opened(path) as vcf:
        ids, imputed = list(vcf.samples), "##FORMAT=<ID=DS," in vcf.raw_header
    if not ids:
        raise InputError(f"{path} lists sites but no individuals. Give the file that has the genotypes.")
    with unpacked(path) as file:
        binary = file.read(3) == b"BCF"
    unit, remarks = "record" if binary else "line", dict[Path, str]()

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        step, done, caller = loci_per_block(block_bytes, 12 * len(ids)), 0, HardCaller(threshold)
        with _opened(path) as vcf:
            records = _records(path, vcf, None if binary else _checked_lines(path, vcf), unit, caller)
            while block := list(islice(records, step)):
                yield _block(block, done, f"{path}, {unit}")
                done += len(block)
        if caller.seen:
            remarks[path] = caller.remark(path)
        elif threshold is not None:
            remarks[path] = f"{path} has no dosages (DS), so --hard-call-threshold changes nothing."
        elif imputed:
            remarks[path] = (
                f"The calls of {path} are its GT. To make them from DS, give --hard-call-threshold."
            )

    description = f"{path}: {'BCF' if binary else 'VCF'}, {counted(len(ids), 'individual')}"
    return Source(plain_samples(ids), None, description, blocks, None, remarks)


def _check_end(path: Path) -> None:
    """htslib only warns when a BGZF file is cut between two blocks."""
    start = first_bytes(path, 16)
    if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC":
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
            if file.read() != _BGZF_END:
                raise InputError(f"{path} is cut short: it lacks the mark that ends a bgzip file. {_AGAIN}")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from cyvcf2 import cyvcf2
    except ImportError as error:
        raise InputError(
            f"Reading {path} needs cyvcf2, which is not installed and does not run on Windows. "
            f"Install it, or convert the file with: plink2 --vcf {path} --max-alleles 2 --make-bed --out NEW"
        ) from error
    cyvcf2.set_htslib_log_level(0)
    try:
        # htslib would fetch a relative path that looks like an address.
        vcf = cyvcf2.VCF(os.fspath(path.absolute()))
        vcf.samples, vcf.raw_header  # noqa: B018 (decodes them)
    except Exception as error:  # cyvcf2 raises bare Exceptions
        raise InputError(
            f"{path} has no valid VCF header. It must be UTF-8 with no byte-order mark, plain or gzipped, "
            "begin with ##fileformat, and end with a "
            f"tab-separated #CHROM line that names each individual once. {_AGAIN}"
        ) from error
    with contextlib.closing(vcf):
        yield vcf


def _checked_lines(path: Path, vcf: Any) -> Iterator[int]:
    """Check each line of a text VCF just before htslib parses it, and yield its number.

    htslib drops surplus columns and reads a line cut inside its last call as haploid. cyvcf2 also ignores a
    parse error, and may then crash, on the first line of a contig that the header does not declare.
    """
    tabs = 8 + len(vcf.samples)
    contigs = set(re.findall(r"^##contig=<ID=([^,>]+)", vcf.raw_header, re.MULTILINE))
    with unpacked(path) as file:
        lines = enumerate(file, 1)
        next(number for number, line in lines if line.startswith(b"#CHROM"))
        for number, line in lines:
            if line.isspace():
                with contextlib.suppress(Exception):
                    next(vcf)  # htslib makes a record of it, with nothing in it
                continue
            if not line.endswith(b"\n"):
                raise InputError(
                    f"{path} ends in the middle of line {number}, so it seems cut short. {_AGAIN} "
                    "If it is whole, add a line end."
                )
            found = np.count_nonzero(np.frombuffer(line, np.uint8) == ord("\t"))
            if found != tabs and line.rstrip().count(b"\t") != tabs:
                raise InputError(
                    f"{path}, line {number}: {counted(int(found) + 1, 'tab-separated column')} where the "
                    f"header has {tabs + 1:,}. Correct the line, or export the file again."
                )
            contig = line[: line.index(b"\t")].decode(errors="replace")
            if contig not in contigs:
                if not re.fullmatch(r'[^\0,<>"]+', contig):
                    raise InputError(
                        f"{path}, line {number}: {contig[:40]!r} cannot name a chromosome. Rename it."
                    )
                contigs.add(contig)
                vcf.add_to_header(f"##contig=<ID={contig}>")
            yield number


def _records(
    path: Path, vcf: Any, lines: Iterator[int] | None, unit: str, caller: HardCaller
) -> Iterator[_Record]:
    for place in lines or range(1, 2**63):
        try:
            variant: Any = next(vcf, None)
            if variant is None and lines is None:
                return
            # Without GT in its place, htslib may end the process.
            keys, alleles = variant.FORMAT, [variant.REF, *variant.ALT]
            calls = variant.genotype.array(ABSENT) if keys[:1] == ["GT"] else None
            if "DS" in keys and (calls is None or caller.threshold is not None) and len(alleles) > 1:
                calls = _from_dosages(variant.format("DS"), calls, caller)
            elif "DS" in keys and calls is None:
                calls = np.zeros((len(vcf.samples), 3), np.int16)
            position = variant.start + 1  # POS overflows at 2**31
            record = calls is not None and _Record(
                place, variant.ID or ".", variant.CHROM, position, alleles, calls
            )
        except InputError as error:
            raise InputError(f"{path}, {unit} {place}: {error}") from None
        except Exception as error:
            raise InputError(
                f"{path}, {unit} {place}: the record is malformed or cut short. Check its position and "
                "calls, or export the file again."
            ) from error
        if not record:
            raise InputError(
                f"{path}, {unit} {place}: FORMAT neither begins with GT nor has DS, so there are no calls. "
                "Remove such sites, or call their genotypes first."
            )
        yield record


def _from_dosages(dosages: Array, given: I16 | None, caller: HardCaller) -> I16:
    """From dosages[individual, ALT]. The ploidy is that of the `given` calls, or else 2."""
    if dosages.dtype.kind not in "if":
        raise InputError(
            "DS is not declared as a number. Give the header a FORMAT line for it with Type=Float."
        )
    calls = np.zeros((len(dosages), 3), np.int16) if given is None else given
    present = calls[:, :-1] != ABSENT
    # A lone dot has no ploidy of its own.
    present[(calls[:, 0] == MISSING) & (present.sum(axis=1) == 1) & (dosages >= 0).any(axis=1)] = True
    whole = caller.whole(dosages.astype(np.float32))
    from_here_on, ploidy = np.cumsum(whole.clip(0)[:, ::-1], axis=1), present.sum(axis=1)
    if (dosages > ploidy[:, None] + 0.5).any():
        raise InputError(f"a dosage of {np.nanmax(dosages):g} is above the ploidy. Give polyploids a GT too.")
    alleles = (np.arange(present.shape[1])[:, None] < from_here_on[:, None]).sum(axis=2)
    alleles[(whole < 0).any(axis=1) | (from_here_on[:, -1] > ploidy)] = MISSING
    calls[:, :-1] = np.where(present, alleles, ABSENT)
    return calls


def _block(records: list[_Record], first: int, where: str) -> CallBlock:
    places, names, chromosomes, positions, alleles, arrays = zip(*records, strict=True)
    counts = np.fromiter(map(len, alleles), np.int64)
    ploidy = np.array([array.shape[1] - 1 for array in arrays])
    beyond = (counts > MAX_ALLELES) | (ploidy > MAX_PLOIDY)
    if beyond.any():
        raise InputError(
            f"{where} {places[beyond.argmax()]}: a site may have up to {MAX_ALLELES:,} alleles and a ploidy "
            f"of {MAX_PLOIDY}. Remove this one."
        )
    shape = len(records), max(ploidy.max(), 1), len(arrays[0])
    calls = np.full(shape, ABSENT, np.int8 if counts.max() <= 127 else np.int16)
    least, most = np.array(list(map(turn_calls, arrays, calls, strict=True))).T
    unknown = (most >= counts) | (least < ABSENT)
    if unknown.any():
        i = int(unknown.argmax())
        raise InputError(
            f"{where} {places[i]}: a call names an allele beyond the {counts[i]} in REF and ALT. "
            "Correct the record, or export the file again."
        )
    text = (np.array(items, object) for items in (names, chromosomes, list(chain.from_iterable(alleles))))
    locus_names, locus_chromosomes, allele_names = text
    loci = named_loci(
        first, locus_names, locus_chromosomes, np.array(positions, np.int64), allele_names, offsets(counts)
    )
    return CallBlock(loci, calls)
