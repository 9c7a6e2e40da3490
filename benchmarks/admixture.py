"""Ancestry proportions beside the peers', causal sets under admixture, and grids of K.

python -m benchmarks.admixture    (each outcome is saved as it comes, so it continues where it was stopped)
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bed_reader import to_bed
from threadpoolctl import threadpool_limits

import popstrata
from benchmarks import choice
from benchmarks.markdown import markdown_table
from benchmarks.paper import jobs, scores
from benchmarks.paper.methods import METHODS, Method, Outcome
from benchmarks.paper.scores import Record
from benchmarks.peers import WORK
from benchmarks.peers.admixture import PEERS
from benchmarks.reproduce import run_missing
from popstrata.matching import best_match
from popstrata.simulation import Scenario, Study
from popstrata_kernels.arrays import F64

_DRIFTED = Scenario(informative_share=0, frequency_range=(0.05, 0.5))
_UNLABELLED = replace(_DRIFTED, risk_pattern="none")
PROPORTIONS = [
    replace(
        _UNLABELLED,
        individuals=individuals,
        loci=loci,
        populations=K,
        population_sizes=sizes,
        fst=fst,
        admixture=alpha,
    )
    for individuals, loci, K, sizes, fst, alpha in [
        (600, 2000, 3, (), 0.02, 0.3),
        (600, 2000, 3, (10, 3, 1), 0.05, 0.3),
        (400, 5000, 4, (), 0.05, 0.1),
        (500, 2000, 2, (), 0.1, 1.0),
        (800, 1000, 5, (), 0.1, 0.2),
    ]
]
CAUSAL = [replace(_DRIFTED, fst=0.05, admixture=alpha) for alpha in (0.0, 0.2, 1.0)]
GRID = {"K": "1-8", "chains": 3, "sweeps": 150}
CRITERIA = {"auto": "-K auto", "delta_K": "ΔK", "log_evidence": "Ln P(D)", "held_out_fit": "Held-out fit"}


def _scored(proportions: F64, study: Study) -> tuple[Outcome, F64]:
    order = best_match(proportions.T @ study.proportions)
    return {"error": float(np.sqrt(np.mean((proportions[:, order] - study.proportions) ** 2)))}, order


def our_proportions(study: Study, **settings: Any) -> Outcome:
    K = study.scenario.populations
    result = popstrata.run(study.genotypes, K=K, seed=study.seed, threads=1, quiet=True, **settings)
    outcome, order = _scored(result.membership.filter(regex=r"^pop\d").to_numpy(), study)
    if "membership_intervals" in result.summary["tables"]:
        low, high = (
            result.membership_intervals.filter(like=end).to_numpy()[:, order] for end in ("low", "high")
        )
        truth = study.proportions.round(5)
        inside = (low <= truth) & (truth <= high)
        outcome |= {"coverage": inside.mean(), "coverage_of_large": inside[(low + high) / 2 > 0.1].mean()}
    return outcome | {name: result.summary[name] for name in ("ancestry", "converged", "sweeps")}


def peer_proportions(peer: Callable[..., Any], study: Study) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        bed, varies = Path(folder, "study.bed"), np.ptp(study.genotypes, axis=0) > 0
        count = int(varies.sum())
        to_bed(
            bed,
            study.genotypes[:, varies],
            {"chromosome": ["1"] * count, "bp_position": np.arange(count) + 1},
        )
        return _scored(peer(bed, study.scenario.populations).proportions, study)[0]


def grid(study: Study, **settings: Any) -> Outcome:
    result = popstrata.run(study.genotypes, seed=study.seed, threads=1, quiet=True, **settings)
    return {"auto": result.summary["K"], **result.summary["best_K_by"]}


@dataclass(frozen=True)
class Job(jobs.Job):
    methods: ClassVar = {
        "sampled": Method("popstrata", our_proportions),
        "point": Method("--method point", partial(our_proportions, method="point")),
        **{name: Method(name, partial(peer_proportions, peer)) for name, peer in PEERS.items()},
        "bayes": METHODS["bayes"],
        "grid": Method("grid", grid),
    }


def plan() -> dict[str, list[Job]]:
    cells = [
        data.scenario
        for data in choice.grid(2)
        if data.scenario.individuals == 600
        and data.sizes != "one large"
        and data.scenario.admixture in (0, 0.3)
    ]
    return {
        "proportions": [
            Job(scenario, replicate, method, {})
            for replicate in range(3)
            for scenario in PROPORTIONS
            for method in ("sampled", "point", *PEERS)
        ],
        "causal": [Job(scenario, replicate, "bayes", {}) for replicate in range(20) for scenario in CAUSAL],
        "grids": [Job(scenario, 0, "grid", GRID) for scenario in dict.fromkeys(cells)],
    }


def _by(records: list[Record], key: Callable[[dict[str, Any]], Any]) -> Iterator[tuple[Any, list[Record]]]:
    for value, own in groupby(
        sorted(records, key=lambda r: key(r["scenario"])), lambda r: key(r["scenario"])
    ):
        yield value, list(own)


def _alpha(scenario: dict[str, Any]) -> float:
    return float(scenario.get("admixture", 0))


def _mean(records: list[Record], field: str) -> float:
    return float(np.mean([record[field] for record in records if field in record] or np.nan))


def proportions_table(records: list[Record]) -> str:
    def design(own: dict[str, Any]) -> str:
        sizes = ":".join(f"{size:g}" for size in own["population_sizes"])
        size = f"{own['individuals']} × {own['loci']:,}"
        populations = f"K = {own['populations']}" + f" ({sizes})" * bool(sizes)
        return f"{size}, {populations}, Fst {own['fst']}, α {_alpha(own)}"

    methods, rows = ("sampled", "point", *PEERS), []
    for name, own in _by(records, design):
        ours = scores.select(own, "sampled")
        errors = [f"{_mean(scores.select(own, method), 'error'):.4f}" for method in methods]
        shares = [f"{_mean(ours, field):.1%}" for field in ("coverage", "coverage_of_large", "converged")]
        rows.append([name, *errors, *shares, f"{_mean(ours, 'cpu_seconds'):.0f}"])
    titles = [Job.methods[method].title for method in methods]
    return markdown_table(
        ["Design", *titles, "Coverage", "Of shares above 0.1", "Converged", "Seconds"], rows
    )


def causal_table(records: list[Record]) -> str:
    rows = []
    for alpha, own in _by(records, _alpha):
        confident = [true for record in own for true in scores.confident_signals(record)]
        found = [scores.share_of_sets(own, sizes) for sizes in (None, (1, 2), (3,))]
        admixed = sum(record["ancestry"] == "admixed" for record in own)
        rows.append(
            [
                alpha,
                len(own),
                admixed,
                *found,
                f"{sum(confident)} of {len(confident)}",
                f"{_mean(own, 'converged'):.0%}",
            ]
        )
    sets = ["Exact sets", "Of size 1 and 2", "Of size 3"]
    return markdown_table(
        ["α", "Data sets", "Taken as admixed", *sets, "Confident signals that are true", "Converged"], rows
    )


def grids_table(records: list[Record]) -> str:
    def design(own: dict[str, Any]) -> str:
        sizes = "1 to 10" if own["population_sizes"] else "equal"
        return "K = 1" if own["populations"] == 1 else f"{sizes}, α {_alpha(own)}"

    rows = [
        [
            name,
            len(own),
            *(sum(r[criterion] == r["scenario"]["populations"] for r in own) for criterion in CRITERIA),
        ]
        for name, own in [*_by(records, design), ("All", records)]
    ]
    return markdown_table(["Design", "Data sets", *CRITERIA.values()], rows)


def main() -> int:
    tables = {"proportions": proportions_table, "causal": causal_table, "grids": grids_table}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--experiments", nargs="+", choices=list(tables), default=list(tables))
    parser.add_argument("--only-report", action="store_true", help="run nothing; report what is saved")
    parser.add_argument("--work", type=Path, default=WORK / "admixture", metavar="DIR")
    options, failed = parser.parse_args(), set[str]()
    for name in options.experiments:
        own = plan()[name]
        with threadpool_limits(1):
            failed |= run_missing(own * (not options.only_report), options.work)
        print(tables[name](scores.load(own, options.work)), end="\n\n")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
