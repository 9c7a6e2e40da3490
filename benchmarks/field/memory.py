"""20,000 individuals at 500,000 linked loci under --memory 1G, against the same run with no cap.

The study is imported under the cap, and then run three times from that store with K = 3: with no cap, with
the cap and the store in the page cache, and with the cap and the store dropped from that cache beforehand.
Runs stop after 200 sweeps. More would only bring the times closer, since the ancestry loci stay in memory.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.field.large_bed import LargeStudy
from benchmarks.field.large_runs import popstrata_command, size_of, table_digests, warm_up, whole_run
from benchmarks.field.measuring import FIRST_SEED, Bench, Cost, Row

_CAP = "--memory", "1G"


def _study(bench: Bench) -> LargeStudy:
    return LargeStudy(*((400, 4000) if bench.quick else (20_000, 500_000)), FIRST_SEED)


def prepare(bench: Bench) -> None:
    _study(bench).bed(bench.inputs)
    warm_up(bench.inputs, bench.inputs / "warm_0.0")


def _drop_from_cache(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _peak(cost: Cost) -> str:
    return f"peak {cost.peak_bytes / 2**20:,.0f} MB"


def rows(bench: Bench) -> Iterator[Row]:
    study, store, out = _study(bench), bench.scratch / "study.h5", bench.scratch / "run"
    job, sweeps = size_of(study), ("--sweeps", 20 if bench.quick else 200)
    cost = popstrata_command(
        "import", study.bed(bench.inputs), "--out", store, "--threads", bench.threads, *_CAP
    )
    note = f"{_peak(cost)}; the store has {store.stat().st_size / 2**20:,.0f} MB"
    yield Row(f"{job}, import under 1G", cost.seconds, note=note)
    free = whole_run(store, out, study.populations, bench.threads, *sweeps)
    expected = table_digests(out)
    yield Row(f"{job}, no cap", free.seconds, note=_peak(free))
    for cache in ("warm", "cold") if hasattr(os, "posix_fadvise") else ("warm",):
        if cache == "cold":
            _drop_from_cache(store)
        cost = whole_run(store, bench.scratch / cache, study.populations, bench.threads, *sweeps, *_CAP)
        same = "the same bytes" if table_digests(bench.scratch / cache) == expected else "THE TABLES DIFFER"
        note = f"{_peak(cost)}; {same}"
        yield Row(f"{job} under 1G, {cache} cache", cost.seconds, "no cap", free.seconds, note=note)
