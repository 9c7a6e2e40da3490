"""The sections on tests of loci, on signals and on pairs."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from popstrata.formats.source import counted
from popstrata.reports.facts import FINDING, Facts
from popstrata.reports.figures.association import TALL
from popstrata.reports.genome import LINEAR_UP_TO, Scan
from popstrata.reports.page.markup import (
    Html,
    chance,
    decimal,
    joined,
    p_value,
    paragraph,
    percent,
    place,
    significant,
    swatch,
    table,
    tag,
)
from popstrata.reports.page.opening import loci_of

if TYPE_CHECKING:
    from popstrata.reports.page.document import Page

_MANHATTAN_PANELS, _QQ_PANELS = 7, 16  # in one figure
_MOST_PEAKS, _PEAK_BASE_PAIRS = 10, 5_000_000
_MOST_SIGNALS_DRAWN, _MOST_GENOTYPES, _MOST_CREDIBLE = 24, 27, 8


def _peaks(facts: Facts, scan: Scan) -> Html:
    peaks: list[dict[Any, Any]] = []
    for row in scan.best.to_dict("records"):
        near = (
            peak["chromosome"] == row["chromosome"]
            and abs(peak["position"] - row["position"]) <= _PEAK_BASE_PAIRS
            for peak in peaks
        )
        if len(peaks) < _MOST_PEAKS and not (row["position"] and scan.genome.is_long and any(near)):
            peaks.append(row)

    def cells(row: dict[Any, Any]) -> list[str]:
        ratio, low, high = map(
            significant, np.exp((row["beta"] + row["se"] * np.array([0, -1.96, 1.96])).clip(-50, 50))
        )
        p = tag("b" if row["p_any"] < facts.tests["threshold"] else "span", p_value(row["p_any"]))
        where = place(row["chromosome"], row["position"])
        own = [
            row["locus"],
            where,
            row["effect_allele"],
            significant(row["frequency"]),
            f"{ratio} ({low} to {high})",
            p,
        ]
        return own + [p_value(row["p_het"])] * (facts.K > 1)

    header = ["Locus", "Place", "Allele", "Frequency", "Odds ratio (95%)", "p"] + ["p, effects differ"] * (
        facts.K > 1
    )
    caption = "The strongest loci" + ", at least 5 Mb apart" * scan.genome.is_long
    caption += ", from `association.tsv`. Significant p-values are bold."
    caption += " The odds ratio is for one copy of the allele"
    caption += (
        ", taken as the same in all populations, while p is for an effect in any." if facts.K > 1 else "."
    )
    return table(header, map(cells, peaks), 3, caption)


def _in_figures(name: str, tracks: list[str], panels: int) -> Iterator[tuple[str, list[str]]]:
    count = -(-len(tracks) // panels)
    for i, own in enumerate(np.array_split(tracks, count)):
        yield name + str(i + 1) * bool(i), own.tolist()


def tests(page: Page) -> Iterator[Html]:
    facts, plot = page.facts, page.plot
    if not facts.labelled:
        return
    tracks = list(plot.scan.tracks)
    caption = "Each locus's probability of being in a signal. These results have no p-values."
    if facts.tests:
        caption = "Each point is a locus. Those above the dashed line are significant by Bonferroni's rule"
        caption += (
            ". Judge by the top panel, which alone corrects for testing several populations."
            if facts.K > 1
            else "."
        )
    caption += " Numbered diamonds are the signals." * any(
        own["probability"] >= FINDING for own in facts.signals
    )
    tall = f" The scale is logarithmic above {LINEAR_UP_TO}." * any(
        np.any(own.y > TALL) for own in plot.scan.tracks.values()
    )
    for i, (name, own) in enumerate(_in_figures("manhattan", tracks, _MANHATTAN_PANELS)):
        yield page.figure(name, partial(plot.manhattan, own), "More populations." if i else caption + tall)
    if facts.tests:
        caption = "Without effects or confounding, points follow the line, and mostly stay in its 95% band. "
        caption += "Real effects lift the right end alone. The band is too narrow if loci are linked."
        for i, (name, own) in enumerate(_in_figures("qq", tracks, _QQ_PANELS)):
            yield page.figure(name, partial(plot.qq, own), "More populations." if i else caption + tall)
        yield _peaks(facts, plot.scan)


def _odds_ratio(row: dict[Any, Any]) -> str:
    ratio, low, high = (significant(row[f"odds_ratio{end}"]) for end in ("", "_low", "_high"))
    return "as the reference" if ratio == low == high == "1.0" else f"{ratio} ({low} to {high})"


def _risk_table(facts: Facts, number: int) -> Html:
    weighted = facts.K > 1 and facts.signals[number - 1]["population"] != "all"
    risks, left_out = facts.risks(number, _MOST_GENOTYPES)
    header = ["Genotype", "Cases", "Controls", "Share who are cases", "Odds ratio (95%)"]
    rows = [
        [
            row["genotype"].replace(",", ", "),
            decimal(row["cases"], int(weighted)),
            decimal(row["controls"], int(weighted)),
            percent(row["case_share"]),
            _odds_ratio(row) if i else "reference",
            *([percent(row["penetrance"])] if "penetrance" in row else []),
        ]
        for i, row in enumerate(risks.to_dict("records"))
    ]
    caption = "Counts are weighted by membership of the population. " * weighted
    if "penetrance" in risks:
        caption += f"Penetrance assumes a prevalence of {100 * facts.settings['prevalence']:.3g}%."
    else:
        caption += "Shares are of this sample, and are not risks in the population."
    if facts.method == "bayes":
        caption += " Odds ratios are the model's, given the other signals, so genotypes may share one."
    caption += f" `risks.tsv` has {counted(left_out, 'rarer genotype')} more." * bool(left_out)
    return table(header + ["Penetrance"] * ("penetrance" in risks), rows, 1, caption)


def _credible_sets(facts: Facts, number: int) -> Iterator[Html]:
    rows = facts.credible(number)
    members = sorted({row["member"] for row in rows})
    for member in members:
        own = [row for row in rows if row["member"] == member]
        named = ", ".join(f"{row['locus']} ({chance(row['probability'])})" for row in own[:_MOST_CREDIBLE])
        more = f" and {len(own) - _MOST_CREDIBLE:,} more" * (len(own) > _MOST_CREDIBLE)
        loose = " These are only loosely correlated, so they do not point to one place." * (
            own[0]["purity"] < 0.5
        )
        which = f" for its locus {member}" * (len(members) > 1)
        yield paragraph(tag("b", f"95% credible set{which}: "), f"{named}{more}.{loose}")


def _shows_alone(page: Page, number: int) -> bool:
    facts, scan = page.facts, page.plot.scan
    rows = scan.nearby.loc[scan.genome.regions[number - 1].members]
    heights = scan.heights(rows, facts.signals[number - 1]["population"])
    return bool(np.any(heights > -np.log10(facts.tests["threshold"])))


def _signal(page: Page, number: int) -> Html:
    facts, signal = page.facts, page.facts.signals[number - 1]
    caption = "Left: each locus tested alone. Diamonds are the signal's loci"
    caption += (
        ", and outlined circles the rest of its credible set."
        if len(facts.credible(number)) > signal["loci"].count(",") + 1
        else "."
    )
    if facts.tests and signal["probability"] >= FINDING and not _shows_alone(page, number):
        caption += (
            " None is significant alone. These tests assume that each copy of an allele adds the same, and"
            " take no account of the other signals."
        )
    caption += " Right: odds ratios against the first genotype."
    body = joined(
        page.figure(f"signal{number}", partial(page.plot.signal, number), caption),
        _credible_sets(facts, number),
        _risk_table(facts, number),
    )
    title = f"Signal {number}{facts.where(signal['population'])}: {loci_of(signal)}"
    if signal["probability"] >= FINDING:
        return joined(tag("h3", title), body)
    return tag("details", tag("summary", f"{title} (a lead, at {chance(signal['probability'])})"), body)


def signals(page: Page) -> Iterator[Html]:
    facts = page.facts
    if not facts.signals:
        return
    yield paragraph(
        "A signal is a set of nearby loci whose genotypes together change the risk. "
        + (
            "Under the paper's algorithm the probabilities are only shares of the sweeps."
            if facts.method == "paper"
            else f"Those with a probability below {FINDING} are leads, not findings."
        )
    )
    chances = {"probability": "A signal here", "set_probability": "Exactly these loci"}
    chances |= {"population_probability": "In that population"} if facts.K > 1 else {}
    rows = (
        [str(number), swatch(own["population"]), loci_of(own), place(own["chromosome"], own["position"])]
        + [chance(own[name]) for name in chances]
        for number, own in enumerate(facts.signals, start=1)
    )
    caption = f"From `sets.tsv`. The last {len(chances)} columns are probabilities."
    if len(facts.signals) > _MOST_SIGNALS_DRAWN:
        caption += f" The first {_MOST_SIGNALS_DRAWN} are drawn below, and `result.plot.signal` draws any."
    yield table(["Signal", "Population", "Loci", "Place", *chances.values()], rows, 4, caption)
    yield from (_signal(page, number + 1) for number in range(min(len(facts.signals), _MOST_SIGNALS_DRAWN)))


def pairs(page: Page) -> Iterator[Html]:
    if found := page.facts.result.pair_summary:
        yield paragraph(
            f"All {found['pairs']:,} pairs were tested for interaction beyond their loci's own effects. "
            "Two loci near a signal can seem to interact when together they tag a third."
        )
        rows = (
            [
                swatch(row["population"]),
                row["locus1"],
                row["locus2"],
                p_value(row["p"]),
                p_value(row["p_bonferroni"]),
            ]
            for row in found["best"]
        )
        caption = "The best rows of `pairs.tsv`. A corrected p below 0.05 is significant."
        yield table(["Population", "Locus", "Locus", "p", "Corrected p"], rows, 3, caption)
