"""How a run's time and memory grow with individuals, loci and K, and what that predicts for a biobank.

Each run is of 500 sweeps, from a PLINK file of linked loci to the tables, with no cap on memory. Time and
peak memory at K = 3 are fitted as a + b N + c L + d N L, with no coefficient below 0 and errors taken as
relative. The search for relatives grows as N², and hardly shows in these runs. So the survey that holds it is
timed alone on many individuals at few loci, and that term is added.
"""

import json
import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls

import popstrata
from benchmarks.field.large_bed import LargeStudy
from benchmarks.field.large_runs import size_of, warm_up, whole_run
from benchmarks.field.measuring import FIRST_SEED, Bench, Row, function
from benchmarks.markdown import markdown_table
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.store import Store
from popstrata.survey import survey
from popstrata_kernels.arrays import F64

_SIZES = (1000, 25_000), (4000, 25_000), (12_000, 25_000), (1000, 100_000), (4000, 100_000), (1000, 300_000)
_OTHER_K, _FOR_PAIRS, _BIOBANK = (2, 6, 12), (16_000, 4096), (500_000, 800_000)


def _study(bench: Bench, individuals: int, loci: int, **options: int) -> LargeStudy:
    shrink = 20 if bench.quick else 1
    return LargeStudy(individuals // shrink, loci // shrink, FIRST_SEED, **options)


def _studies(bench: Bench) -> list[LargeStudy]:
    by_k = [_study(bench, *_SIZES[1], populations=K) for K in _OTHER_K[: 1 if bench.quick else None]]
    return [*(_study(bench, *size) for size in _SIZES), *by_k]


def prepare(bench: Bench) -> None:
    for study in (*_studies(bench), _study(bench, *_FOR_PAIRS, block=1)):
        study.bed(bench.inputs)
    warm_up(bench.inputs, bench.inputs / "warm_0.0")


def rows(bench: Bench) -> Iterator[Row]:
    measured, sweeps = [], 20 if bench.quick else 500
    for study in _studies(bench):
        bed, K = study.bed(bench.inputs), study.populations
        cost = whole_run(bed, bench.scratch / bed.stem, K, bench.threads, "--sweeps", sweeps)
        summary = popstrata.load(bench.scratch / bed.stem).summary
        measured.append([study.individuals, study.loci, cost.seconds, cost.peak_bytes])
        note = f"peak {cost.peak_bytes / 2**20:,.0f} MB; {summary['ancestry']} ancestry from "
        note += f"{summary['quality']['ancestry_loci']:,} loci"
        yield Row(f"{size_of(study)}, K = {K}", cost.seconds, note=note)
    (bench.scratch / "measured.json").write_text(json.dumps(measured[: len(_SIZES)]))


def _seconds_a_pair(bench: Bench) -> float:
    study = _study(bench, *_FOR_PAIRS, block=1)
    path = popstrata.import_(study.bed(bench.inputs), out=bench.scratch / "pairs.h5", quiet=True)
    with (
        Store(path) as store,
        ChunkStream(store, Layout(store, study.individuals, int), bench.threads, 0) as data,
    ):
        seconds = min(function(survey, data, store.chromosomes.tolist()).seconds for _ in range(2))
    return seconds / math.comb(study.individuals, 2)


def _terms(individuals: F64 | int, loci: F64 | int) -> F64:
    return np.array([np.ones_like(loci), individuals, loci, individuals * loci], float).T


def _fitted(terms: F64, values: F64) -> tuple[F64, str]:
    """The coefficients, and the largest relative error."""
    scales = terms.max(axis=0)
    coefficients = nnls(terms / scales / values[:, None], np.ones(len(values)))[0] / scales
    return coefficients, f"{np.abs(terms @ coefficients / values - 1).max():.0%}"


def _formula(coefficients: F64) -> str:
    terms = zip(coefficients, ("", " N", " L", " N L", " N²"), strict=False)
    return " + ".join(f"{value:.3g}{name}" for value, name in terms if value)


def table(bench: Bench) -> str:
    individuals, loci, seconds, peaks = np.array(json.loads((bench.scratch / "measured.json").read_text())).T
    terms, large, square = _terms(individuals, loci), _terms(*_BIOBANK), _seconds_a_pair(bench) / 2
    time, time_error = _fitted(terms, seconds - square * individuals**2)
    memory, memory_error = _fitted(terms, peaks / 2**20)
    linear, pairs = large @ time / 3600, square * _BIOBANK[0] ** 2 / 3600
    hours = f"{linear + pairs:.1f} hours, of which the search for relatives takes {pairs:.1f}"
    gigabytes = f"{large @ memory / 1024:,.0f} GB with all genotypes in memory"
    return markdown_table(
        ["K = 3", "Fitted", "Worst error", "Extrapolated to {:,} × {:,}".format(*_BIOBANK)],
        [
            [f"Seconds on {bench.threads} threads", _formula(np.append(time, square)), time_error, hours],
            ["Peak MB, with no cap", _formula(memory), memory_error, gigabytes],
        ],
    )
