"""The share of a run's time that goes on checkpoints, at the default interval.

The clock runs around each save, up to the end of its sync to disk. The runs are from Python and draw no
report, so nothing else pads them. Beside two short runs are those whose state is largest for their
work: many loci in few individuals, the reverse under admixture, and many sweeps over very little. A run of
under a minute saves once, so the note also gives the share that saves of that size take in a long run.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import popstrata
from benchmarks.field.large_bed import LargeStudy
from benchmarks.field.measuring import FIRST_SEED, Bench, Row, function
from popstrata.driver import checkpoint
from popstrata.driver.pacing import usual_interval

DISCRETE = {"ancestry": "discrete"}
# Individuals, loci, the study's admixture, and the run's options.
RUNS: dict[str, tuple[int, int, float, dict[str, Any]]] = {
    "A short run": (1000, 1000, 0, DISCRETE | {"K": 3, "sweeps": 500}),
    "Point estimate": (500, 10_000, 0.3, {"K": 3, "method": "point"}),
    "Many loci": (200, 10_000, 0, DISCRETE | {"K": 6, "ancestry_loci": "all", "sweeps": 500}),
    "Many individuals, admixed": (10_000, 200, 0.3, {"K": 3, "ancestry": "admixed", "sweeps": 350}),
    "Long traces": (200, 100, 0, DISCRETE | {"K": 3, "sweeps": 10_000, "burn_in": 500}),
}


def _beds(bench: Bench) -> Iterator[Path]:
    for individuals, loci, alpha, _ in RUNS.values():
        size = (min(individuals, 300), min(loci, 300)) if bench.quick else (individuals, loci)
        yield LargeStudy(*size, FIRST_SEED, fst=0.1, block=1, alpha=alpha).bed(bench.inputs)


def prepare(bench: Bench) -> None:
    list(_beds(bench))


def _measured(job: str, bed: Path, out: Path, options: dict[str, Any]) -> Row:
    costs, save = [], checkpoint.save

    def timed(*given: Any) -> None:
        began = time.perf_counter()
        save(*given)
        costs.append(time.perf_counter() - began)

    with mock.patch.object(checkpoint, "save", timed):
        run = function(popstrata.run, bed, out=out, overwrite=True, **options)
    summary, last = run.value.summary, costs[-1]
    job += f", {summary['individuals']:,} × {summary['loci']:,}, K = {summary['K']}"
    note = (
        f"{summary['sweeps']:,} {'sweeps' if 'sweeps' in options else 'steps'} in {run.seconds:.1f} s. "
        f"{(out / checkpoint.NEWEST).stat().st_size / 1e6:.1f} MB take {1000 * last:.0f} ms, "
        f"or {last / (last + usual_interval(last)):.2%} of a long run"
    )
    return Row(job, 100 * sum(costs) / run.seconds, unit="%", note=note)


def rows(bench: Bench) -> Iterator[Row]:
    out = bench.scratch / "run"
    for (job, (*_, own)), bed in zip(RUNS.items(), _beds(bench), strict=True):
        options = own | {"seed": FIRST_SEED, "threads": bench.threads, "quiet": True, "no_report": True}
        brief = options | ({"sweeps": 12, "burn_in": 6} if "sweeps" in own else {})
        popstrata.run(bed, out=out, overwrite=True, **brief)  # loads the kernels
        yield _measured(job, bed, out, brief if bench.quick else options)
