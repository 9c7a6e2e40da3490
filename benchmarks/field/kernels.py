"""Each hot kernel's share of one core's memory bandwidth or instruction rate, with and without AVX-512.

The peaks are those of a loop that reads 512 MB, and of a loop of vector additions and XORs. Kernels run on
one chunk of 4,096 individuals and 4,096 common SNPs, with 1% of calls missing, K = 3 and, in a sweep, four
chains. Each call starts with cold caches, and the best of seven counts. The bound is the longer of the times
that the kernel's bytes and its useful operations would take at the peaks. benchmarks/workloads.py counts
both. In a sweep, a genotype is counted once for each chain.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import binding

from benchmarks.field.measuring import Bench, Row, command
from benchmarks.paper.tables import markdown_table

WIDE, NARROW = "AVX-512", "AVX2 only"


def without_avx512() -> dict[str, str]:
    """The locus tests spend most of their time in OpenBLAS and NumPy, which make their own choice."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in found if name.startswith(("AVX512", "X86_V4"))),
    }


def _targets() -> dict[str, dict[str, str]]:
    features = binding.get_host_cpu_features()
    if features.get("avx512f"):
        return {WIDE: {}, NARROW: without_avx512()}
    return {NARROW if features.get("avx2") else binding.get_host_cpu_name(): {}}


def _measure(bench: Bench, small: bool) -> dict[str, Any]:
    path, results = bench.scratch / "roofline.json", {}
    for name, environment in _targets().items():
        size = ("--size", 512) * small
        command(sys.executable, "-m", "benchmarks.roofline", path, *size, environment=environment)
        results[name] = json.loads(path.read_text())
    return results


def prepare(bench: Bench) -> None:
    _measure(bench, small=True)  # compiles


def rows(bench: Bench) -> Iterator[Row]:
    yield from ()


def _cells(work: dict[str, Any], peaks: dict[str, Any]) -> list[str]:
    bound = max(("bytes", "operations"), key=lambda kind: work[kind] / peaks[kind])
    rate = float(f"{work['units'] / work['seconds'] / 1e6:.3g}")
    share = work[bound] / peaks[bound] / work["seconds"]
    return [f"{rate:,g} {work['unit']}", f"{share:.0%} of {'memory' if bound == 'bytes' else 'instructions'}"]


def table(bench: Bench) -> str:
    results, header, notes = _measure(bench, bench.quick), ["Kernel"], []
    for target, peaks in results.items():
        header += [f"{target}: millions a second", "Share of the peak"]
        notes.append(
            f"With {target}, one core reads {peaks['bytes'] / 1e9:.1f} GB a second, and does "
            f"{peaks['operations'] / 1e9:.0f} billion operations on 32 bits."
        )
    if WIDE not in results:
        notes.append(f"This processor has no {WIDE}, so that column was not measured.")
    body = [
        [
            name,
            *(cell for peaks in results.values() for cell in _cells(peaks["kernels"][name], peaks)),
            *(f"{float(f'{work[kind] / work["units"]:.3g}'):,g}" for kind in ("bytes", "operations")),
            work["counted"],
        ]
        for name, work in next(iter(results.values()))["kernels"].items()
    ]
    header += ["Bytes each", "Operations each", "Operations counted"]
    return f"{markdown_table(header, body)}\n\n{' '.join(notes)}"
