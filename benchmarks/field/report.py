"""`popstrata report` as a whole command, with the start of Python, on one thread.

The small folder is a simulated run with two populations and two signals. The large ones are copies whose
tables are lengthened: by loci with uniform p-values on 22 more chromosomes, or by repeating the individuals.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import popstrata
from benchmarks.field.measuring import FIRST_SEED, POPSTRATA, Bench, Row, command
from popstrata.formats.result_tables import write_table
from popstrata.simulation import write_study

INDIVIDUALS, LOCI, CHROMOSOMES, GROUPS = 800, 2000, 22, 30


def _write(path: Path, blocks: Iterator[pd.DataFrame]) -> None:
    write_table(path, ({name: own[name].to_numpy() for name in own} for own in blocks))


def _more_loci(table: pd.DataFrame, loci: int) -> Iterator[pd.DataFrame]:
    rng = np.random.default_rng(FIRST_SEED)
    yield table
    for i, numbers in enumerate(np.array_split(np.arange(len(table), loci), CHROMOSOMES)):
        block = table.iloc[numbers % len(table)].assign(
            locus=[f"rs{number}" for number in numbers],
            chromosome=str(i + 2),
            position=3000 * np.arange(1, len(numbers) + 1),
        )
        yield block.assign(**{name: rng.random(len(block)) for name in block.filter(regex="^p($|_)")})


def _more_individuals(table: pd.DataFrame, individuals: int) -> Iterator[pd.DataFrame]:
    numbers = np.arange(individuals)
    yield table.iloc[numbers % len(table)].assign(sample=[f"id{number}" for number in numbers])


def lengthen(folder: Path, individuals: int, loci: int) -> None:
    """Only the tables that a report reads."""
    result = popstrata.load(folder)
    for name in ("association", "locus_quality"):
        _write(folder / f"{name}.tsv", _more_loci(getattr(result, name), loci))
    for name in ("membership", "sample_quality"):
        _write(folder / f"{name}.tsv", _more_individuals(getattr(result, name), individuals))
    request = json.loads((folder / "run.json").read_text())
    request["labels"] = np.resize(result.labels, individuals).tolist()
    request["groups"] = [f"site {i % GROUPS + 1}" for i in range(individuals)]
    (folder / "run.json").write_text(json.dumps(request))
    result.summary["association"] |= {"loci_tested": loci, "threshold": 0.05 / loci}
    sizes = {"individuals": individuals, "loci": loci}
    (folder / "summary.json").write_text(json.dumps(result.summary | sizes))


def _folders(bench: Bench) -> Iterator[tuple[str, Path]]:
    scale = 50 if bench.quick else 1
    small = bench.inputs / f"report_{INDIVIDUALS}x{LOCI}"
    if not (small / "summary.json").exists():
        study = popstrata.simulate(seed=FIRST_SEED, individuals=INDIVIDUALS, loci=LOCI, max_set_size=2)
        bed = write_study(study, bench.inputs / "report_study")
        options = {"K": 2, "seed": FIRST_SEED, "quiet": True, "no_report": True, "overwrite": True}
        popstrata.run(bed, out=small, **options)
    for individuals, loci in ((INDIVIDUALS, LOCI), (INDIVIDUALS, 10**6 // scale), (500_000 // scale, LOCI)):
        folder = bench.inputs / f"report_{individuals}x{loci}"
        if not folder.exists():
            lengthen(shutil.copytree(small, bench.inputs / "report", dirs_exist_ok=True), individuals, loci)
            (bench.inputs / "report").rename(folder)
        yield f"Report, {individuals:,} × {loci:,}", folder


def prepare(bench: Bench) -> None:
    list(_folders(bench))


def rows(bench: Bench) -> Iterator[Row]:
    for job, folder in _folders(bench):
        tries = [command(*POPSTRATA, "report", folder) for _ in range(1 if bench.quick else 3)]
        size = (folder / "report.html").stat().st_size
        yield Row(job, min(cost.seconds for cost in tries), note=f"report.html is {size / 1000:.0f} kB")
