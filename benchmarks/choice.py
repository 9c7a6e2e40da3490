"""How often the choices of K and of the ancestry model are right. It continues where it was stopped.

python -m benchmarks.choice --replicates 4
"""

import argparse
import itertools
import json
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.paper.jobs import FIRST_SEED, describe, digest
from popstrata.choice import Chooser
from popstrata.driver.panel import Selection
from popstrata.driver.stream import ChunkStream, Layout
from popstrata.files import written_whole
from popstrata.genotypes import UNLABELLED
from popstrata.simulation import Scenario, Study, simulate_study
from popstrata.survey import survey
from tests.support.memory import source_of, stream_of

LOCI, FST, MOST = 2000, 0.02, 10
INDIVIDUALS, ADMIXTURE, SIZES = (300, 600, 1200), (0.0, 0.1, 0.3, 1.0), ("equal", "1 to 10", "one large")
ALLELES = {
    "common": {"frequency_range": (0.05, 0.5), "causal_frequency_range": (0.1, 0.4)},
    "rare": {"frequency_range": (0.0, 0.1), "causal_frequency_range": (0.05, 0.1)},
}
PAPER_SIZES = [(600, 20), (600, 500), (600, 2000), (1000, 100), (1000, 1000), (1000, 3000), (1000, 5000)]
NULL_REPEATS = 6


@dataclass(frozen=True)
class DataSet:
    scenario: Scenario
    seed: int
    labelled: bool  # sampling is by label either way
    sizes: str
    alleles: str

    def path(self, work: Path) -> Path:
        key = digest({"scenario": self.scenario.identity(), "labelled": self.labelled})
        return work / f"{key}-{self.seed}.json"


def _sizes(kind: str, populations: int, individuals: int) -> tuple[float, ...]:
    if kind == "one large":
        small = np.linspace(20, 50, populations - 1)
        return (individuals - small.sum(), *small)
    return tuple(np.geomspace(10, 1, populations)) if kind == "1 to 10" else ()


def _seed(scenario: Scenario, replicate: int, tuning: bool) -> int:
    own = zlib.crc32(describe(scenario).encode())
    return (own + replicate) % FIRST_SEED if tuning else FIRST_SEED * (1 + own % 100_000) + replicate


def grid(replicates: int, tuning: bool = False) -> Iterator[DataSet]:
    """Fst 0.02 at 2,000 loci. Four replicates cover both kinds of allele, with labels and without."""
    cells = [(1, "equal", 0.0, size) for size in INDIVIDUALS]
    cells += itertools.product(range(2, 7), SIZES, ADMIXTURE, INDIVIDUALS)
    for number, (populations, sizes, admixture, individuals) in enumerate(cells):
        for replicate in range(replicates * (NULL_REPEATS if populations == 1 else 1)):
            turn = replicate + number + number // 12
            alleles = list(ALLELES)[turn % 2]
            scenario = Scenario(
                individuals,
                LOCI,
                populations,
                _sizes(sizes, populations, individuals),
                informative_share=0,
                fst=FST,
                admixture=admixture,
                **ALLELES[alleles],
            )
            yield DataSet(scenario, _seed(scenario, replicate, tuning), turn % 4 < 2, sizes, alleles)


def paper_grid(replicates: int, tuning: bool = False) -> Iterator[DataSet]:
    for size, populations, replicate in itertools.product(PAPER_SIZES, (1, 2), range(2 * replicates)):
        scenario = Scenario(*size, populations)
        yield DataSet(scenario, _seed(scenario, replicate, tuning), True, "equal", "rare")


def weakest_axis(study: Study) -> float:
    """Its strength, over the least that eigenvalues can show (Baik, Ben Arous and Péché)."""
    scenario = study.scenario
    if scenario.populations == 1:
        return np.inf
    spike = 2 * scenario.fst * np.linalg.svdvals(study.proportions - study.proportions.mean(axis=0))[-2] ** 2
    return float(spike / np.sqrt(scenario.individuals / scenario.loci))


def chooser_of(study: Study, labelled: bool) -> Chooser:
    source = source_of((study.genotypes.T[:, None] > np.arange(2)[:, None]).astype(np.int8))
    found = survey(stream_of(source), ["1"])
    panel = Selection(source, found.panel)
    layout = Layout(panel, len(study.labels), int)
    labels = study.labels if labelled else np.full_like(study.labels, UNLABELLED)
    return Chooser(ChunkStream(panel, layout, 1, len(layout.spans)), labels, found.pairs, MOST)


def outcome(data: DataSet, work: Path) -> dict[str, Any]:
    scenario, path = data.scenario, data.path(work)
    if not path.exists():
        study = simulate_study(scenario, data.seed)
        chooser, started = chooser_of(study, data.labelled), time.process_time()
        choice = chooser.k()
        record = {"chosen": choice.K, "probabilities": choice.probabilities.tolist()}
        record["admixed"] = chooser.ancestry(scenario.populations).admixed
        record |= {"seconds": time.process_time() - started, "strength": weakest_axis(study)}
        record["admixed at K + 2"] = chooser.ancestry(scenario.populations + 2).admixed
        with written_whole(path) as partial:
            partial.write_text(json.dumps(record))
    record = json.loads(path.read_text())
    cell = {"K": scenario.populations, "N": scenario.individuals, "L": scenario.loci, "α": scenario.admixture}
    cell |= {"sizes": data.sizes, "alleles": data.alleles, "labels": data.labelled}
    return cell | record | {"right": record["chosen"] == cell["K"], "too many": record["chosen"] > cell["K"]}


def reliability(table: pd.DataFrame) -> pd.DataFrame:
    """Of every K's probability in every data set."""
    stated = np.array(table.probabilities.tolist())
    true = np.arange(1, MOST + 1) == table.K.to_numpy()[:, None]
    cases = pd.DataFrame({"stated": stated.ravel(), "true": true.ravel()})
    bands = pd.cut(cases.stated, [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1], include_lowest=True)
    return cases.groupby(bands.rename("band"), observed=True).agg(
        count=("true", "size"), stated=("stated", "mean"), true=("true", "mean")
    )


def _rates(table: pd.DataFrame, by: Any, columns: list[str]) -> pd.DataFrame:
    groups = table.groupby(by, observed=True)
    return groups[columns].mean().assign(count=groups.size())


def tables(table: pd.DataFrame, paper: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    several, rates, models = table[table.K > 1], ["right", "too many"], ["admixed", "admixed at K + 2"]
    yield "K is right", _rates(table, "K", [*rates, "seconds"])
    yield "By cell", several.pivot_table("right", ["sizes", "α"], ["N", "K"])
    yield "By design", several.pivot_table("right", ["sizes", "α"], "N", margins=True)
    strengths = pd.cut(several.strength, [0, 0.5, 1, 1.25, 1.5, 2, np.inf])
    yield "By the weakest axis", _rates(several, [several["α"] > 0, strengths], rates)
    yield "By alleles and labels", _rates(table, [table.K > 1, "alleles", "labels"], rates)
    yield "Reliability of the probabilities", reliability(table)
    yield "Called admixed", _rates(several, ["α", (several.strength > 2).rename("clear")], models)
    yield "The paper scenario", _rates(paper, ["K", "N", "L"], [*rates, *models, "seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=4)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work/choice")
    parser.add_argument("--tuning", action="store_true", help="use the seeds below 1,000")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1, "blas"):
        table, paper = (
            pd.DataFrame([outcome(data, options.work) for data in own(options.replicates, options.tuning)])
            for own in (grid, paper_grid)
        )
    for title, rates in tables(table, paper):
        print(f"{title}\n{rates.round(2).to_string()}\n")


if __name__ == "__main__":
    main()
