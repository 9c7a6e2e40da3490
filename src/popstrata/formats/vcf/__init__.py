"""VCF and BCF. htslib reads BCF, and any run of a VCF's lines that the quick scan of GT declines."""

import unicodedata
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from popstrata.errors import InputError
from popstrata.formats.dosages import HardCaller
from popstrata.formats.source import Source, counted, loci_per_block, plain_samples
from popstrata.formats.text import first_bytes, unpacked
from popstrata.formats.vcf import lines, records
from popstrata.genotypes import CallBlock

# The empty block that ends every BGZF file.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def open_vcf(path: Path, threshold: float | None) -> Source:
    _check_end(path)
    with unpacked(path) as file:
        binary = file.read(3) == b"BCF"
    if binary:
        with records.opened(path) as bcf:
            ids, header = [unicodedata.normalize("NFC", name) for name in bcf.samples], bcf.raw_header
    else:
        ids, header = lines.read_header(path)
    if not ids:
        raise InputError(f"{path} lists sites but no individuals. Give the file that has the genotypes.")
    remarks = dict[Path, str]()

    def blocks(block_bytes: int) -> Iterator[CallBlock]:
        step, caller = loci_per_block(block_bytes, 12 * len(ids)), HardCaller(threshold)
        if binary:
            yield from _bcf_blocks(path, step, caller)
        else:
            yield from lines.blocks(path, header, len(ids), step, caller)
        if caller.seen:
            remarks[path] = caller.remark(path)
        elif threshold is not None:
            remarks[path] = f"{path} has no dosages (DS), so --hard-call-threshold changes nothing."
        elif "##FORMAT=<ID=DS," in header:
            remarks[path] = (
                f"The calls of {path} are its GT. To make them from DS, give --hard-call-threshold."
            )

    description = f"{path}: {'BCF' if binary else 'VCF'}, {counted(len(ids), 'individual')}"
    return Source(plain_samples(ids), None, description, blocks, None, remarks)


def _check_end(path: Path) -> None:
    """A BGZF file that is cut between two blocks is still valid gzip."""
    start = first_bytes(path, 16)
    if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC":
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
            if file.read() != _BGZF_END:
                raise InputError(
                    f"{path} is cut short: it lacks the mark that ends a bgzip file. {records.AGAIN}"
                )


def _bcf_blocks(path: Path, step: int, caller: HardCaller) -> Iterator[CallBlock]:
    where = f"{path}, record"
    with records.opened(path) as bcf:

        def each() -> Iterator[records.Record]:
            for place in count(1):
                with records.placed(where, place):
                    if (variant := next(bcf, None)) is None:
                        return
                    record = records.record(variant, place, caller)
                yield record

        remaining = each()
        while block := list(islice(remaining, step)):
            yield records.block(block, block[0].place - 1, where)
