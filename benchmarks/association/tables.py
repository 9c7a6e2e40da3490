"""The results as Markdown, from whatever is finished. Each ± is one standard error over data sets."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.association import power, scores
from benchmarks.association.experiments import POOLED_RIVALS
from benchmarks.association.methods import METHODS, OURS, Outcome
from benchmarks.markdown import markdown_table
from benchmarks.paper.scores import CONFIDENT, mean, ratio
from popstrata.simulation import accuracy

LIKELY = 0.5
STATISTICS = "p", "p_any", "p_het", "p_pop"


def _by(outcomes: list[Outcome], *fields: str) -> dict[tuple, list[Outcome]]:
    groups: dict[tuple, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(tuple(outcome[field] for field in fields), []).append(outcome)
    return groups


def _ours(outcomes: list[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome["method"] == OURS]


def _title(outcome: Outcome) -> str:
    return METHODS[outcome["method"]].title + (f", K = {outcome['K']}" if outcome["K"] else "")


def _table(rows: list[dict[str, object]]) -> str:
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name, np.nan) for name in header] for row in rows)
    shown = ([f"{c:.3f}".replace("nan", "–") if isinstance(c, float) else c for c in row] for row in cells)
    return markdown_table(header, shown) if rows else ""


def _signals(outcome: Outcome) -> str:
    if outcome["method"] != OURS:
        return "–"
    rows = scores.signals(outcome, LIKELY).itertuples()
    return (
        "; ".join(f"{r.loci} on {r.chromosome} ({r.population}, {r.probability:.2f})" for r in rows) or "none"
    )


def calibration(outcomes: list[Outcome]) -> Iterator[str]:
    tests, signals = [], []
    for (name,), group in _by(outcomes, "name").items():
        for statistic in STATISTICS:
            missing = [scores.p_values(scores.common(o), statistic).isna().to_numpy() for o in group]
            tests.append(
                {
                    "Scenario": name,
                    "Test": statistic,
                    "Inflation": scores.pooled_inflation(group, statistic),
                    "Family-wise error": mean([scores.family_error(o, statistic) for o in group]),
                    "Common loci not tested": ratio([m.sum() for m in missing], [m.size for m in missing]),
                }
            )
        confident = sum(len(scores.signals(o, CONFIDENT)) > 0 for o in group)
        signals.append(
            {"Scenario": name, "Data sets": len(group), f"With a signal at {CONFIDENT}": confident}
        )
    yield f"Inflation is pooled over loci of frequency {scores.COMMON} or more. Errors count all loci."
    yield from map(_table, (tests, signals))


def coat(outcomes: list[Outcome]) -> Iterator[str]:
    yield _table(
        [
            {
                "Method": _title(outcome),
                "Test": statistic,
                "Inflation": scores.inflation(outcome, statistic),
                f"Chromosomes at {scores.SIGNIFICANT:g}": ", ".join(
                    scores.significant_chromosomes(outcome, statistic)
                ),
                f"Signals at {LIKELY}": _signals(outcome) if statistic == "p" else "",
            }
            for outcome in outcomes
            for statistic in (("p", "p_any") if (outcome["K"] or 1) > 1 else ("p",))
        ]
    )


def asthma(outcomes: list[Outcome]) -> Iterator[str]:
    rows = []
    for outcome in outcomes:
        table = outcome["association"]
        smallest = {f"Smallest {name}": f"{table[name].min():.2g}" for name in ("p", "p_any")}
        bound = f"{scores.FAMILY_LEVEL / len(table):.2g}"
        own = {**smallest, "Bonferroni's bound": bound, f"Signals at {LIKELY}": _signals(outcome)}
        rows.append({"Covariate": outcome["name"], "K": outcome["K"], **own})
    yield _table(rows)


def cages(outcomes: list[Outcome]) -> Iterator[str]:
    rows = []
    for (name, seed), group in _by(outcomes, "name", "seed").items():
        row = {"Cage effect": name, "Seed": seed} | {_title(o): scores.inflation(o) for o in group}
        for ours in _ours(group):
            row["Above GEMMA"] = row[_title(ours)] - row.get(METHODS["gemma"].title, np.nan)
            row["p_any"] = scores.inflation(ours, "p_any")
            row[f"Signals at {CONFIDENT}"] = len(scores.signals(ours, CONFIDENT))
        rows.append(row)
    yield "Inflation of common loci."
    yield _table(rows)
    if excess := [row["Above GEMMA"] for row in rows if not np.isnan(row.get("Above GEMMA", np.nan))]:
        yield f"Above GEMMA: {mean(excess)} on average, and at most {max(excess):.3f}."


def agreement(outcomes: list[Outcome]) -> Iterator[str]:
    pairs = {key: pair for key, pair in _by(outcomes, "name", "seed").items() if len(pair) == 2}
    yield "Correlations with PLINK 2's --glm over common loci."
    yield _table(
        [
            {"Trait": name, "Seed": seed} | {k: f"{v:.4f}" for k, v in scores.agreement(*pair).items()}
            for (name, seed), pair in pairs.items()
        ]
    )


def _thresholds(traits: power.Traits) -> str:
    rows = []
    for source in dict.fromkeys(traits.sources):
        own = traits.groups()[source]
        rates = (traits.tails[own] < scores.SIGNIFICANT).sum(axis=(0, 1)) / traits.null_loci[own].sum()
        for name, threshold, rate in zip(traits.tests, traits.thresholds(own), rates, strict=True):
            rows.append(
                {
                    "Genotypes": source,
                    "Traits": len(own),
                    "Null loci": f"{traits.null_loci[own].sum():,}",
                    "Test": power.TESTS[name].title,
                    f"Threshold for {power.FALSE_POSITIVE_RATE:g}": f"{threshold:.1e}",
                    f"Rate at {scores.SIGNIFICANT:g}": f"{rate:.1e}",
                }
            )
    return _table(rows)


def _powers(traits: power.Traits, kind: str) -> Iterator[str]:
    columns = {
        "anchor": f"Where the better pooled rival has {power.ANCHOR_POWER:.0%}",
        "mean": "Over all sizes",
        "nominal": f"Over all sizes, at {scores.SIGNIFICANT:g}",
    }
    names = {name: power.TESTS[name].title for name in traits.tests}
    for ours, rivals in power.COMPARISONS[kind] if "p" in names else ():
        rival = "pooled" if rivals == POOLED_RIVALS else "within-population"
        names[f"{ours} {rivals}"] = (
            f"{ours} {'minus' if kind == 'specific' else 'over'} the better {rival} rival"
        )
    rows, anchors = [], []
    for source, own in traits.groups().items():
        estimates = traits.estimates(own, kind)
        anchors.append(f"{estimates['size']} in {source}")
        for name, title in names.items():
            cells = {column: estimates[f"{where} {name}"] for where, column in columns.items()}
            rows.append({"Genotypes": source, "Test": title, **cells})
    yield f"### {power.KINDS[kind]}"
    yield f"The better pooled rival has {power.ANCHOR_POWER:.0%} at an expected z of {', '.join(anchors)}."
    yield _table(rows)


def _coverage(outcomes: list[Outcome], probability: float, *, crowded: bool) -> dict[str, object]:
    """With `crowded`, only on chromosomes that have two causal loci."""
    counts, tables = [], []
    for outcome in outcomes:
        causal, signals = outcome["causal"], scores.signals(outcome, probability)
        sets = scores.credible_sets(outcome, probability)
        if crowded:
            causal = causal[causal.chromosome.duplicated(keep=False)]
            signals, sets = (table[table.chromosome.isin(causal.chromosome)] for table in (signals, sets))
        stray = (~signals.chromosome.isin(causal.chromosome)).sum()
        held = len(set().union(*sets.held))
        counts.append((len(sets), sum(map(bool, sets.held)), len(signals), stray, len(causal), held))
        tables.append(sets)
    (reported, covering, signalled, strays, planted, found), sets = np.transpose(counts), pd.concat(tables)
    return {
        "Signals": signalled.sum(),
        "Sets": reported.sum(),
        "Hold a causal locus": ratio(covering, reported),
        "Median size": f"{sets.loci.astype(float).median():g}",
        "Median purity": float(sets.purity.astype(float).median()),
        "On a chromosome with none": ratio(strays, signalled),
        "Causal loci in a set": ratio(found, planted),
    }


def _credible_sets(outcomes: list[Outcome]) -> Iterator[str]:
    sources = {name: group for (name,), group in _by(outcomes, "name").items()}
    groups = [(name, group, False) for name, group in {**sources, "all": outcomes}.items()]
    groups.append(("two on a chromosome", outcomes, True))
    yield "### 95% credible sets"
    yield _table(
        [
            {"Genotypes": name, "Signals at": f"{level}", **_coverage(group, level, crowded=crowded)}
            for level in (CONFIDENT, LIKELY)
            for name, group, crowded in groups
        ]
    )
    matched = (
        f"{mean([accuracy(o['membership'], o['individuals'].population) for o in group])} in {name}"
        for name, group in sources.items()
    )
    yield f"The share of individuals put in their true population: {', '.join(matched)}."


def planted(outcomes: list[Outcome]) -> Iterator[str]:
    traits = power.Traits(outcomes)
    if len(traits.sources):
        yield _thresholds(traits)
        for kind in power.KINDS:
            yield from _powers(traits, kind)
    if ours := _ours(outcomes):
        yield from _credible_sets(ours)


def manhattan(outcomes: list[Outcome]) -> Iterator[str]:
    (outcome,) = outcomes
    causal = outcome["association"].locus[outcome["causal"].row]
    yield f"Causal loci: {', '.join(causal)}. Signals at {LIKELY}: {_signals(outcome)}."


def _cost(outcomes: list[Outcome]) -> str:
    rows = []
    for (method,), group in _by(outcomes, "method").items():
        minutes = f"{sum(outcome['cpu_seconds'] for outcome in group) / 60:.1f}"
        converged = mean([outcome["converged"] for outcome in _ours(group)])
        rows.append([METHODS[method].title, len(group), minutes, converged])
    return markdown_table(["Method", "Runs", "CPU minutes", "Converged"], rows)


SECTIONS = {
    "calibration": ("Labels that are noise", calibration),
    "admixed": ("Labels that depend on admixed ancestry alone", calibration),
    "coat": ("Black coat in mice", coat),
    "cages": ("Noise that runs in cages", cages),
    "asthma": ("Asthma", asthma),
    "power": ("Planted loci", planted),
    "manhattan": ("The paper's Figure 5", manhattan),
    "agreement": ("One population of unrelated individuals", agreement),
}


def section(experiment: str, outcomes: list[Outcome]) -> str:
    title, parts = SECTIONS[experiment]
    return "\n\n".join(filter(None, [f"## {title}", *parts(outcomes), _cost(outcomes)]))
