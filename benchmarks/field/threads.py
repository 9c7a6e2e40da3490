"""Whole runs on 1, 2, 4 ... threads, from a PLINK file to the tables, which must be the same bytes.

All studies have three populations and linked loci. The discrete one has default settings. The admixed one
has Dirichlet (0.3) proportions, and is stopped after 60 sweeps, and the paper's method after 40.
Each time is the best of three, since a shared machine varies by a tenth from run to run.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.field.large_bed import LargeStudy
from benchmarks.field.large_runs import size_of, table_digests, warm_up, whole_run
from benchmarks.field.measuring import FIRST_SEED, Bench, Row


def _jobs(bench: Bench) -> dict[str, tuple[LargeStudy, tuple[object, ...]]]:
    discrete, admixed = ((400, 10_000), (400, 4000)) if bench.quick else ((10_000, 50_000), (4000, 20_000))
    return {
        "Discrete": (LargeStudy(*discrete, FIRST_SEED), ("--sweeps", 40) * bench.quick),
        "Admixed": (
            LargeStudy(*admixed, FIRST_SEED, fst=0.05, alpha=0.3),
            ("--ancestry", "admixed", "--sweeps", 40 if bench.quick else 60),
        ),
        "Point": (LargeStudy(*admixed, FIRST_SEED, fst=0.05, alpha=0.3), ("--method", "point")),
        "The paper's method": (LargeStudy(*admixed, FIRST_SEED), ("--method", "paper", "--sweeps", 40)),
    }


def prepare(bench: Bench) -> None:
    for study, _ in _jobs(bench).values():
        study.bed(bench.inputs)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda alpha: warm_up(bench.inputs, bench.inputs / f"warm_{alpha}", alpha), (0.0, 0.3)))


def rows(bench: Bench) -> Iterator[Row]:
    counts = sorted({bench.threads, *(2**power for power in range(bench.threads.bit_length()))})
    for name, (study, options) in _jobs(bench).items():
        job, found = f"{name}, {size_of(study)}", []
        for threads in counts:
            out = bench.scratch / f"{name}{threads}"
            given = study.bed(bench.inputs), out, study.populations, threads, *options
            cost = min(
                (whole_run(*given) for _ in range(1 if bench.quick else 3)), key=lambda own: own.seconds
            )
            found.append((cost.seconds, table_digests(out)))
            note = f"{cost.cpu_seconds:.0f} CPU seconds"
            if threads == 1:
                yield Row(f"{job}, 1 thread", cost.seconds, note=note)
                continue
            note += "; the same bytes" if found[-1][1] == found[0][1] else "; THE TABLES DIFFER"
            yield Row(f"{job}, {threads} threads", cost.seconds, "1 thread", found[0][0], note=note)
