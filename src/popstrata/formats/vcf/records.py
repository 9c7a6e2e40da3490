"""Records of VCF and BCF, through htslib and cyvcf2."""

import contextlib
import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from popstrata.errors import InputError
from popstrata.formats.dosages import HardCaller
from popstrata.formats.source import MAX_ALLELES, named_loci
from popstrata.genotypes import CallBlock, offsets
from popstrata_kernels.arrays import I16, Array
from popstrata_kernels.planes import ABSENT, MAX_PLOIDY, MISSING
from popstrata_kernels.repacking import turn_calls

AGAIN = "Copy or export it again."
CONTIG = "any"  # cyvcf2 may crash on a line whose contig the header does not declare


class Record(NamedTuple):
    place: int
    name: str
    chromosome: str
    position: int
    alleles: list[str]
    calls: I16  # [individual, copy], and a last column for phase


def opened(bcf: Path) -> contextlib.closing[Any]:
    # htslib would fetch a relative path that looks like an address.
    return _started(bcf, lambda cyvcf2: cyvcf2.VCF(os.fspath(bcf.absolute())))


def parser(vcf: Path, header: str, titles: str) -> contextlib.closing[Any]:
    """What has `variant_from_string`, for lines on CONTIG."""
    version = [] if header.startswith("##fileformat") else ["##fileformat=VCFv4.3"]
    text = "\n".join(filter(None, [*version, header, f"##contig=<ID={CONTIG}>", titles])) + "\n"
    return _started(vcf, lambda cyvcf2: cyvcf2.Writer.from_string(os.devnull, text, mode="w"))


def _started(path: Path, start: Callable[[Any], Any]) -> contextlib.closing[Any]:
    try:
        from cyvcf2 import cyvcf2
    except ImportError as error:
        kind = "bcf" if path.suffix.lower() == ".bcf" else "vcf"
        raise InputError(
            f"Reading {path} needs cyvcf2, which is not installed and does not run on Windows. "
            f"Install it, or convert the file with: plink2 --{kind} {path} --max-alleles 2 --make-bed --out NEW"
        ) from error
    cyvcf2.set_htslib_log_level(0)
    try:
        file = start(cyvcf2)
        file.samples, file.raw_header  # noqa: B018 (decodes them)
    except Exception as error:  # cyvcf2 raises bare Exceptions
        raise InputError(f"The header of {path} is damaged or cut short. {AGAIN}") from error
    return contextlib.closing(file)


@contextlib.contextmanager
def placed(where: str, place: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where} {place}: {error}") from None
    except Exception as error:
        raise InputError(
            f"{where} {place}: the record is malformed or cut short. Check its position and calls, or "
            "export the file again."
        ) from error


def record(variant: Any, place: int, caller: HardCaller) -> Record:
    keys, alleles = variant.FORMAT, [variant.REF, *variant.ALT]
    # Without GT in its place, htslib may end the process.
    calls = variant.genotype.array(ABSENT) if keys[:1] == ["GT"] else None
    if "DS" in keys and (calls is None or caller.threshold is not None):
        if len(alleles) > 1:
            calls = _from_dosages(_dosages(variant), calls, caller)
        elif calls is None:
            calls = np.zeros((len(_dosages(variant)), 3), np.int16)
    if calls is None:
        raise InputError(
            "FORMAT neither begins with GT nor has DS, so there are no calls. Remove such sites, or call "
            "their genotypes first."
        )
    # POS overflows at 2**31.
    return Record(place, variant.ID or ".", variant.CHROM, variant.start + 1, alleles, calls)


def _dosages(variant: Any) -> Array:
    for kind in (float, int):
        if (dosages := variant.format("DS", kind)) is not None:
            return np.asarray(dosages)
    raise InputError("DS is not declared as a number. Give the header a FORMAT line for it with Type=Float.")


def _from_dosages(dosages: Array, given: I16 | None, caller: HardCaller) -> I16:
    """From dosages[individual, ALT]. The ploidy is that of the `given` calls, or else 2."""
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


def block(records: list[Record], first: int, where: str) -> CallBlock:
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
