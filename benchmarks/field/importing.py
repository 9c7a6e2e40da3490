"""Importing: its cost beside PLINK 2 and cyvcf2, and how that grows with each format's file.

The genotypes are PLINK 2's `--dummy`, with 1% missing. Beside a peer, each whole command is timed, best of
two, with the input in the page cache. Ours syncs the store to disk, and PLINK does not sync its pgen.
For growth, one process a format imports a study of the usual size, one with ten times the loci and one with
ten times the individuals, under `--memory`. It reports the CPU time of each and its own peak memory.
"""

import json
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Cost, Row, command, function
from benchmarks.genotype_files import EXPORTS, WRITERS, dummy, export
from benchmarks.paper.tables import markdown_table
from benchmarks.peers import plink
from popstrata.store import Store

MEMORY = "400M"
BARE_PASS = "import sys, cyvcf2\nfor variant in cyvcf2.VCF(sys.argv[1]): variant.genotype.array()"
_WORKBOOK_SHARE = 5  # of both dimensions: a worksheet has only 16,384 columns

Shape = tuple[int, int]


def _large(bench: Bench) -> tuple[Shape, Shape]:
    """Of the bed and of the VCF. At full size the bed has 1 GB, and the VCF's text 400 MB."""
    return ((10_000, 8_000), (2_500, 2_000)) if bench.quick else ((10_000, 400_000), (2_500, 40_000))


def _shapes(bench: Bench, name: str) -> list[Shape]:
    n, n_loci = (100, 250) if bench.quick else (1_000, 2_500)
    if name == "GenAlEx xlsx":
        n, n_loci = n // _WORKBOOK_SHARE, n_loci // _WORKBOOK_SHARE
    return [(n, n_loci), (n, 10 * n_loci), (10 * n, n_loci)]


def _file(bench: Bench, name: str, shape: Shape) -> Path:
    folder = bench.inputs / "importing_{}x{}".format(*shape)
    return export(dummy(folder, shape, FIRST_SEED), name)


def prepare(bench: Bench) -> None:
    bed, vcf = _large(bench)
    _file(bench, "bed", bed)
    _file(bench, "VCF, bgzip", vcf)
    for name in EXPORTS | WRITERS:
        smallest, *_ = [_file(bench, name, shape) for shape in _shapes(bench, name)]
        _import(smallest, bench.inputs / "compiled.h5")


def _import(path: Path, out: Path, **options: str) -> Path:
    return popstrata.import_(path, out=out, overwrite=True, quiet=True, **options)


def _beside(bench: Bench, path: Path, job: str, peer: str, *words: object) -> Iterator[Row]:
    out, repeats = bench.scratch / "store.h5", range(1 if bench.quick else 2)

    def best(job: Callable[[], Cost]) -> Cost:
        costs = []
        for _ in repeats:
            costs.append(job())
            for written in bench.scratch.iterdir():
                written.unlink()
        return min(costs, key=lambda cost: cost.seconds)

    theirs = best(lambda: command(*words))
    ours = best(lambda: command(*POPSTRATA, "import", path, "--out", out))
    in_python = best(lambda: function(_import, path, out))
    for name, cost in ((job, ours), (f"{job}, from Python", in_python)):
        note = f"CPU time: {cost.cpu_seconds:.2f} s against {theirs.cpu_seconds:.2f} s"
        yield Row(name, cost.seconds, peer, theirs.seconds, note=note)


def rows(bench: Bench) -> Iterator[Row]:
    shapes = _large(bench)
    bed, vcf = _file(bench, "bed", shapes[0]), _file(bench, "VCF, bgzip", shapes[1])
    yield from _beside(
        *(bench, bed, "Import a bed of {:,} × {:,}".format(*shapes[0]), "PLINK 2 `--make-pgen`"),
        *(plink.program("2"), "--bfile", bed.with_suffix(""), "--make-pgen", "--threads", bench.threads),
        *("--memory", 2048, "--out", bench.scratch / "plink"),
    )
    yield from _beside(
        *(bench, vcf, "Import a bgzip VCF of {:,} × {:,}".format(*shapes[1]), "A bare pass of cyvcf2"),
        *(sys.executable, "-c", BARE_PASS, vcf),
    )


def table(bench: Bench) -> str:
    cells, planes = [], dict[Shape, int]()
    for name in EXPORTS | WRITERS:
        shapes = _shapes(bench, name)
        files = [_file(bench, name, shape) for shape in shapes]
        printed = command(sys.executable, "-m", __name__, bench.scratch / "store.h5", *files).value
        seconds, peaks, counts = zip(*json.loads(printed.splitlines()[-1]), strict=True)
        for shape, count in zip(shapes, counts, strict=True):
            assert planes.setdefault(shape, count) == count, f"{files[0]} reads unlike the other formats"
        growth = [f"× {later / seconds[0]:.1f}" for later in seconds[1:]]
        each = 1e9 * max(seconds) / (shapes[1][0] * shapes[1][1])
        memory = [f"{peak / 2**20:.0f}" for peak in (peaks[0], peaks[-1])]
        cells.append([name, f"{seconds[0]:.3f}", *growth, f"{each:.1f}", *memory])
    header = ["Format", "CPU seconds", "10 × loci", "10 × individuals", "ns a genotype, at 10 ×"]
    return markdown_table([*header, "Peak MB", "Peak MB, at 10 ×"], cells)


def _peak_bytes() -> int:
    """Linux starts a child's ru_maxrss at its parent's size."""
    if sys.platform == "linux":
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _measured(path: Path, out: Path) -> tuple[float, int, int]:
    """CPU seconds, the peak so far, and the store's planes, which every format must agree on."""
    began = time.process_time()
    _import(path, out, memory=MEMORY)
    seconds = time.process_time() - began
    with Store(out) as store:
        return seconds, _peak_bytes(), int(store.plane_start[-1])


if __name__ == "__main__":
    store_path, usual, *larger = map(Path, sys.argv[1:])
    warm = min(_measured(usual, store_path) for _ in range(3))
    print(json.dumps([warm, *(_measured(path, store_path) for path in larger)]))
