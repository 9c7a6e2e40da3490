"""The sections on who comes from where, and on the choice of K."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from popstrata.genotypes import CASE, CONTROL
from popstrata.reports.colours import colour_of, tint
from popstrata.reports.facts import Facts
from popstrata.reports.figures.ancestry import MOST_BARS
from popstrata.reports.page.markup import (
    ABSENT,
    Html,
    chance,
    decimal,
    listing,
    p_value,
    paragraph,
    percent,
    prose,
    swatch,
    table,
    tag,
)

if TYPE_CHECKING:
    from popstrata.reports.page.document import Page

_MOST_GROUPS, _MOST_COLUMNS, _MOST_IN_ONE_TABLE = 60, 30, 7
_EVIDENCE: dict[str, tuple[str, Callable[[float], str]]] = {
    "probability": ("Probability", chance),
    "eigenvalue_ratio": ("Eigenvalue ratio", decimal),
    "p": ("p", p_value),
    "log_evidence": ("Ln P(D)", lambda value: decimal(value, 0)),
    "log_evidence_sd": ("its SD", lambda value: decimal(value, 1)),
    "delta_K": ("ΔK", lambda value: decimal(value, 1)),
    "held_out_fit": ("Held-out fit", lambda value: decimal(value, 4)),
    "modes": ("Modes", lambda value: decimal(value, 0)),
    "converged": ("Converged", lambda value: "yes" if value else "no"),
}
_CRITERIA = {"log_evidence": "Ln P(D)", "delta_K": "ΔK", "held_out_fit": "the held-out fit"}


def _fst(facts: Facts) -> dict[str, list[str]]:
    """The columns of a lower triangle."""
    if "fst" not in facts.result.tables or facts.K > _MOST_COLUMNS:
        return {}
    fst = facts.table("fst")[[f"pop{k + 1}" for k in range(facts.K)]].to_numpy(float)
    known = fst[np.tri(facts.K, k=-1, dtype=bool) & np.isfinite(fst)]
    places = 4 if known.max(initial=0) < 0.01 else 3
    return {
        f"{'Fst ' * (not k)}to\xa0{k + 1}": [
            decimal(x, places) * (row > k) for row, x in enumerate(fst[:, k])
        ]
        for k in range((facts.K - 1) * bool(known.size))
    }


def _by_population(columns: dict[str, list[str]], K: int, caption: str) -> Html:
    rows = zip(map(swatch, range(1, K + 1)), *columns.values(), strict=True)
    return table(["Population", *columns], rows, 1, caption)


def _sizes(facts: Facts) -> Iterator[Html]:
    shares = np.array(facts.summary["population_shares"])
    columns = {"Share": list(map(percent, shares))}
    counts = {"Individuals": shares * facts.summary["individuals"]}
    if facts.labelled:
        labels = np.array(facts.result.labels)
        for name, label in (("Cases", CASE), ("Controls", CONTROL)) if labels.max() >= 0 else ():
            counts[name] = facts.memberships[labels == label].sum(axis=0, dtype=float)
    columns |= {name: [decimal(count, 0) for count in own] for name, own in counts.items()}
    caption = f"Counts are rounded sums of {'shares of ancestry' if facts.admixed else 'probabilities'}."
    fst, meaning = _fst(facts), "Fst measures how far two populations differ, from 0 to 1."
    if fst and facts.K <= _MOST_IN_ONE_TABLE:
        yield _by_population(columns | fst, facts.K, f"{caption} {meaning}")
        return
    yield _by_population(columns, facts.K, caption)
    if fst:
        yield tag(
            "details", tag("summary", "Fst between the populations"), _by_population(fst, facts.K, meaning)
        )


def _groups(facts: Facts) -> Html:
    groups, numbers = facts.table("groups"), range(1, min(facts.K, _MOST_COLUMNS) + 1)
    shown = groups.nlargest(_MOST_GROUPS, "individuals").sort_index()

    def cell(k: int, share: float) -> Html:
        shade = f"background:{tint(colour_of(k), 1 - 0.55 * share)}"
        return tag("span", f"{share:.0%}", class_="share faint" if share < 0.005 else "share", style=shade)

    rows = (
        [row["group"], f"{row['individuals']:,}", *(cell(k, row[f"pop{k}"]) for k in numbers)]
        for row in shown.to_dict("records")
    )
    cut = f" These are the {_MOST_GROUPS} largest of {len(groups):,}." * (len(shown) < len(groups))
    caption = f"Each sampling group's mean share of each population, from `groups.tsv`.{cut}"
    return table(["Group", "Individuals", *map(swatch, numbers)], rows, 1, caption)


def ancestry(page: Page) -> Iterator[Html]:
    facts, plot = page.facts, page.plot
    grouped = "groups" in facts.result.tables
    if facts.K > 1:
        who = (
            "one individual"
            if facts.summary["individuals"] <= MOST_BARS
            else "the mean of a few like individuals"
        )
        what = "shares of ancestry from" if facts.admixed else "probability of belonging to"
        order = " Sampling groups are sorted by their ancestry." * grouped
        yield page.figure(
            "ancestry",
            plot.ancestry,
            f"Each bar is {who}. Its colours show the {what} each population.{order}",
        )
        yield from _sizes(facts)
        if grouped:
            yield _groups(facts)
    if facts.grid:
        yield tag("h3", "Across K")
        caption = "Individuals are in one order in every row, and a population keeps its colour as K rises."
        agreeing = " On the right is how many replicates found this solution." * (
            facts.settings["chains"] > 1
        )
        yield page.figure("ancestry_by_K", plot.ancestry_by_K, caption + agreeing)


def choice(page: Page) -> Iterator[Html]:
    facts = page.facts
    if "choice_of_K" not in facts.result.tables:
        return
    text = "K populations span K − 1 axes of genetic variation. "
    text += f"Counting the axes that stand out from noise gives K = {facts.K}"
    text += (
        " or more." if facts.choice.get("more") else ", of the values that were run." if facts.grid else "."
    )
    if best := [
        f"K = {K} by {_CRITERIA[name]}" for name, K in facts.summary.get("best_K_by", {}).items() if K
    ]:
        text += f" The best fit is {listing(best)}."
        text += " These criteria often differ: ΔK tends to pick the deepest split."
    yield paragraph(prose(text))
    caption = "The last bar stands for that K or more. "
    caption += (
        "Diamonds mark each criterion's best K."
        if facts.grid
        else "An axis above the dashed line stands out."
    )
    yield page.figure("choice", page.plot.choice, caption)
    evidence = facts.table("choice_of_K")
    unwanted = ("eigenvalue_ratio", "p") if facts.grid else ()
    names = [
        name
        for name in _EVIDENCE
        if name in evidence and evidence[name].notna().any() and name not in unwanted
    ]
    rows = (
        [tag("b" if row["K"] == facts.K else "span", str(row["K"]))]
        + [ABSENT if np.isnan(row[name]) else _EVIDENCE[name][1](row[name]) for name in names]
        for row in evidence.to_dict("records")
    )
    shown = table(["K", *(_EVIDENCE[name][0] for name in names)], rows, 1, "From `choice_of_K.tsv`.")
    yield shown if facts.grid else tag("details", tag("summary", "The evidence for each K"), shown)
