"""One random study in each input format, for timing the readers. PLINK 2 writes the formats that it can."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from bed_reader import open_bed

from benchmarks.peers import call, plink
from popstrata.files import written_whole
from popstrata_kernels.arrays import I8

EXPORTS = {
    "bed": ("study.bed", ""),
    "pgen": ("study.pgen", "--make-pgen"),
    "ped": ("study.ped", "--export ped"),
    "VCF": ("study.vcf", "--export vcf"),
    "VCF, bgzip": ("study.vcf.gz", "--export vcf bgz"),
    "BCF": ("study.bcf", "--export bcf"),
}


def _plink(prefix: Path, *words: object) -> None:
    """The folder takes its name only when it is whole."""
    partial = prefix.parent.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    call(plink.program("2"), *words, "--threads", 1, "--memory", 1024, "--out", partial / prefix.name)
    partial.rename(prefix.parent)


def dummy(folder: Path, shape: tuple[int, int], seed: int) -> Path:
    bed = folder / "bed" / "study.bed"
    if not bed.exists():
        _plink(bed.with_suffix(""), "--dummy", *shape, 0.01, "acgt", "--seed", seed, "--make-bed")
    return bed


def export(bed: Path, name: str) -> Path:
    file, how = (EXPORTS | WRITERS)[name]
    path = bed.parents[1] / file.partition(".")[2].replace(".", "_") / file
    if path.exists():
        return path
    if isinstance(how, str):
        _plink(path.with_name("study"), "--bfile", bed.with_suffix(""), *how.split())
    else:
        path.parent.mkdir(exist_ok=True)
        with open_bed(bed, num_threads=1) as genotypes, written_whole(path) as partial:
            how(partial, genotypes.read(dtype="int8", order="C").clip(-1))
    return path


def _rows(dosages: I8, *calls: str) -> Iterator[tuple[int, str]]:
    """Each individual's text, from that of the dosages 0, 1, 2 and missing."""
    cells = np.array(calls, np.bytes_)
    return enumerate(cells[row].tobytes().replace(b"\0", b"").decode() for row in dosages)


def _names(dosages: I8) -> list[str]:
    return [f"snp{j}" for j in range(dosages.shape[1])]


def _structure(path: Path, dosages: I8) -> None:
    copies = _rows(dosages, " 1", " 1", " 2", " -9"), _rows(dosages, " 1", " 2", " 2", " -9")
    with path.open("w") as file:
        print(*_names(dosages), file=file)
        file.writelines(f"per{i} 1{row}\n" for pair in zip(*copies, strict=True) for i, row in pair)


def _genepop(path: Path, dosages: I8) -> None:
    with path.open("w") as file:
        print("Title", *_names(dosages), "Pop", sep="\n", file=file)
        file.writelines(f"per{i} ,{row}\n" for i, row in _rows(dosages, " 0101", " 0102", " 0202", " 0000"))


def _genalex_lines(dosages: I8) -> Iterator[str]:
    n, n_loci = dosages.shape
    yield from (f"{n_loci},{n},1,{n}", "Title,,,all", "Sample,Pop," + ",,".join(_names(dosages)) + ",")
    yield from (f"per{i},all{row}" for i, row in _rows(dosages, ",1,1", ",1,2", ",2,2", ",0,0"))


def _genalex(path: Path, dosages: I8) -> None:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in _genalex_lines(dosages))


def _genalex_workbook(path: Path, dosages: I8) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Data")
    for line in _genalex_lines(dosages):
        sheet.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
    book.save(path)


def _allel(path: Path, dosages: I8) -> None:
    """In the chunks and compression of vcf_to_hdf5."""
    calls = np.array([[0, 0], [0, 1], [1, 1], [-1, -1]], np.int8)[dosages.T]
    with h5py.File(path, "w") as file:
        chunks = min(len(calls), 65_536), min(len(dosages), 64), 2
        file.create_dataset("calldata/GT", data=calls, chunks=chunks, compression="gzip", compression_opts=1)
        file["samples"], file["variants/ID"] = [f"per{i}" for i in range(len(dosages))], _names(dosages)


def _npy(path: Path, dosages: I8) -> None:
    with path.open("wb") as file:
        np.save(file, dosages)


WRITERS = {
    "STRUCTURE": ("study.str", _structure),
    "GENEPOP": ("study.gen", _genepop),
    "GenAlEx CSV": ("study.csv", _genalex),
    "GenAlEx xlsx": ("study.xlsx", _genalex_workbook),
    "scikit-allel": ("study.h5", _allel),
    "npy": ("study.npy", _npy),
}
