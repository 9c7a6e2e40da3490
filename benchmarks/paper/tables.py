"""The results as Markdown. Whatever has not been run yet shows as a dash."""

import pandas as pd

from benchmarks.markdown import markdown_table
from benchmarks.paper import scores
from benchmarks.paper.experiments import ALL_SAMPLE_MODES, CLUSTERERS, NOT_RUN, OURS, POOLED_SIZES, RANKERS
from benchmarks.paper.methods import METHODS
from benchmarks.paper.scores import Record, mean, ratio, select

# Percentages for K = 1 and K = 2, as printed in the paper's Table 1.
PUBLISHED = {
    "paper": (79, 74),
    "plink-assoc": (64, 19),
    "plink-epistasis": (93, 27),
    "boost": (94, 30),
    "pca-corrected": (65, 34),
    "svm": (71, 13),
}


def _title(method: str) -> str:
    return METHODS[method].title


def _values(records: list[Record], field: str) -> list[object]:
    return sorted({record["scenario"][field] for record in records})


def _mean_of(records: list[Record], field: str) -> scores.Estimate:
    return mean([record[field] for record in records if record.get(field) is not None])


def _accuracy_by_size(table: pd.DataFrame) -> str:
    rows = []
    for size, group in table.groupby(["individuals", "loci"]):
        cells = [
            f"{mean(values)}" + (f" ({len(values)})" if 0 < len(values) < len(group) else "")
            for values in (group[method].dropna() for method in table)
        ]
        rows.append([*size, len(group), *cells])
    return markdown_table(["N", "L", "Data sets", *map(_title, table)], rows)


def _against_structure(table: pd.DataFrame) -> str:
    """Every column comes from the same data sets, so differences are paired."""
    pooled = table[table.index.droplevel("seed").isin(POOLED_SIZES)]
    rows = []
    for method in OURS:
        paired = pooled[["oracle", method, *ALL_SAMPLE_MODES]].dropna()
        if paired.empty:
            continue
        modes, ours, oracle = paired[ALL_SAMPLE_MODES], paired[method], paired["oracle"]
        by_size = modes.groupby(["individuals", "loci"]).transform("mean")
        rivals = {
            "overall": modes[modes.mean().idxmax()],
            "at each size": modes.where(by_size.eq(by_size.max(axis=1), axis=0)).max(axis=1),
            "on each data set": modes.max(axis=1),
        }
        for chosen, rival in rivals.items():
            own = _title(method), len(paired), mean(ours), mean(oracle - ours)
            rows.append([*own, chosen, mean(rival), ratio(ours - rival, oracle - rival)])
    header = ["Method", "Data sets", "Accuracy", "Below the oracle", "STRUCTURE's best mode", "Its accuracy"]
    return markdown_table([*header, "Share of the way from it to the oracle"], rows)


def _settling(records: list[Record]) -> str:
    rows = []
    for record in records:
        size = (record["scenario"][name] for name in ("individuals", "loci"))
        run = _title(record["method"]), record["settings"]["start"], record["settings"]["sweeps"]
        shares = f"{record['accuracy']:.3f}", f"{max(record['cluster_shares']):.2f}"
        rows.append([*size, *run, *shares, f"{record['log_likelihood']:.0f}"])
    return markdown_table(
        ["N", "L", "Method", "Start", "Sweeps", "Accuracy", "Largest cluster", "Mean ln L"], rows
    )


def _causal(records: list[Record]) -> str:
    rows = []
    for K in (1, 2):
        for method in OURS + RANKERS:
            own = select(records, method, populations=K)
            published = f"{PUBLISHED[method][K - 1] / 100:.2f}" if method in PUBLISHED else ""
            sets = (scores.share_of_sets(own, sizes) for sizes in (None, (1, 2), (3,)))
            rows.append([K, _title(method), len(own), published, scores.share_of_loci(own), *sets])
    header = [
        "K",
        "Method",
        "Data sets",
        "Published",
        "Causal loci",
        "Exact sets",
        "Of size 1 and 2",
        "Of size 3",
    ]
    return markdown_table(header, rows)


def _epistasis(records: list[Record]) -> str:
    rows = []
    for label, scenario in [*((fst, {"fst": fst}) for fst in _values(records, "fst")), ("all", {})]:
        for method in METHODS:
            if own := select(records, method, **scenario):
                found = scores.share_of_sets([r for r in own if "signals" in r or "ranking" in r])
                rows.append([label, _title(method), len(own), _mean_of(own, "accuracy"), found])
    return markdown_table(["Fst", "Method", "Data sets", "Accuracy", "Pairs found"], rows)


def _noise(records: list[Record]) -> str:
    rows = []
    for loci in _values(records, "loci"):
        for method in ["oracle", *OURS]:
            own = select(records, method, loci=loci)
            alarms = mean([bool(scores.confident_signals(r)) for r in own if "signals" in r])
            rows.append([loci, _title(method), len(own), alarms, _mean_of(own, "label_gap")])
    header = ["L", "Method", "Data sets", "With a confident signal", "Case-control gap in mean membership"]
    return markdown_table(header, rows)


def _calibration(experiments: dict[str, list[Record]]) -> str:
    rows = []
    for method in OURS:
        for name, records in experiments.items():
            if verdicts := [scores.confident_signals(record) for record in select(records, method)]:
                true, reported = list(map(sum, verdicts)), list(map(len, verdicts))
                rows.append([_title(method), name, len(verdicts), sum(reported), ratio(true, reported)])
    return markdown_table(["Method", "Experiment", "Data sets", "Confident signals", "True"], rows)


def _cost(records: list[Record]) -> str:
    rows = []
    for method in METHODS:
        if own := select(records, method):
            settings = {", ".join(f"{name} {value}" for name, value in r["settings"].items()) for r in own}
            minutes = sum(record["cpu_seconds"] for record in own) / 60
            cells = "; ".join(sorted(settings)) or "defaults", len(own), f"{minutes:.1f}"
            rows.append([_title(method), *cells, _mean_of(own, "converged")])
    return markdown_table(["Method", "Settings", "Runs", "CPU minutes", "Converged"], rows)


def report(experiments: dict[str, list[Record]]) -> str:
    accuracies = scores.accuracies(experiments["clustering"], CLUSTERERS)
    # Experiments share some runs, which must count once.
    distinct = {
        repr([record[part] for part in ("scenario", "seed", "method", "settings")]): record
        for records in experiments.values()
        for record in records
    }
    everything = list(distinct.values())
    pooled = ", ".join(f"{individuals:,} × {loci:,}" for individuals, loci in POOLED_SIZES)
    parts = [
        "# Results\n\nEach ± is one standard error over data sets. A dash means no result.",
        "## Clustering accuracy\n\nBrackets count the data sets where a method has not run on all.",
        _accuracy_by_size(accuracies),
        f"## Between STRUCTURE and the oracle\n\nPooled over {pooled}. The modes are those on all samples.",
        _against_structure(accuracies),
        "## Whether STRUCTURE has settled\n\nOne data set of each size.",
        _settling(experiments["settling"]),
        "## Causal loci found\n\nA rival has found a set when all of it is among its top loci.",
        _causal(experiments["causal"]),
        " ".join(f"{name} was not run: {reason}." for name, reason in NOT_RUN.items()),
        "## Pairs with no marginal effect",
        _epistasis(experiments["epistasis"]),
        f"## Labels that are noise\n\nA signal is confident at probability {scores.CONFIDENT} or more.",
        _noise(experiments["noise"]),
        "## Confident signals that are true",
        _calibration({**experiments, "all": everything}),
        "## Settings and cost",
        _cost(everything),
    ]
    return "\n\n".join(parts) + "\n"
