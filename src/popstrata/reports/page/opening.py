"""The top of the page, which a notebook shows too: the findings, and whether they can be trusted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from popstrata.formats.source import counted
from popstrata.reports.facts import FINDING, Facts
from popstrata.reports.page.markup import (
    Html,
    chance,
    code,
    joined,
    listing,
    p_value,
    paragraph,
    percent,
    place_in_words,
    prose,
    tag,
)
from popstrata.reports.page.trust import checks, verdict

if TYPE_CHECKING:
    from popstrata.result import Result

_MOST_SHARES, _MOST_SIGNALS, _DOUBTFUL = 6, 6, 0.8


def what_was_analysed(facts: Facts) -> str:
    summary, trait = facts.summary, facts.result.trait
    text = f"{counted(summary['individuals'], 'individual')} at {counted(summary['loci'], 'locus', 'loci')}"
    if facts.labelled:
        text += f", with {counted(summary['cases'], 'case')} and {counted(summary['controls'], 'control')}"
        text += f" of “{trait}”" if trait else ""
    return text


def _populations(facts: Facts) -> Html:
    chosen, shares = "K" in facts.choice, facts.summary["population_shares"]
    if facts.K == 1:
        lead = "No population structure was found." if chosen else "The sample was taken as one population."
        return joined(tag("b", lead), " Weak structure can go unseen." * chosen)
    lead = (
        f"The genotypes show {facts.K} populations"
        if chosen
        else f"The sample was divided into {facts.K} populations"
    )
    if facts.choice.get("more"):
        lead = f"The genotypes show at least {facts.K} populations"
    sizes = (
        f"from {percent(min(shares))} to {percent(max(shares))}"
        if facts.K > _MOST_SHARES
        else listing(map(percent, shares))
    )
    model = "Individuals can be mixtures of them." if facts.admixed else "Each individual belongs to one."
    whole = "the ancestry" if facts.admixed else "the sample"
    return joined(tag("b", lead), f"{', as asked' * (not chosen)}. They make up {sizes} of {whole}. {model}")


def loci_of(signal: dict[str, Any]) -> str:
    return str(signal["loci"]).replace(",", ", ")


def _signal(facts: Facts, number: int, signal: dict[str, Any]) -> Html:
    doubts = ["The exact loci are uncertain."] * (signal["set_probability"] < _DOUBTFUL)
    doubts += ["Where it acts is uncertain."] * (facts.K > 1 and signal["population_probability"] < _DOUBTFUL)
    measure = "share of sweeps" if facts.method == "paper" else "probability"
    details = place_in_words(signal["chromosome"], signal["position"])
    details.append(f"{measure} {chance(signal['probability'])}")
    lead = f"Signal {number}{facts.where(signal['population'])}:"
    return joined(tag("b", lead), f" {loci_of(signal)} ({', '.join(details)}). ", " ".join(doubts))


def _association(facts: Facts) -> Iterator[Html]:
    firm = [(i + 1, signal) for i, signal in enumerate(facts.signals) if signal["probability"] >= FINDING]
    yield from (_signal(facts, *numbered) for numbered in firm[:_MOST_SIGNALS])
    if len(firm) > _MOST_SIGNALS:
        yield joined(
            f"{counted(len(firm) - _MOST_SIGNALS, 'more signal is', 'more signals are')} listed below."
        )
    leads = len(facts.signals) - len(firm)
    weaker = counted(leads, "weaker candidate is a lead", "weaker candidates are leads")
    rest = f"{weaker}, too uncertain to count as found." * bool(leads)
    if not firm and facts.method != "point" and facts.settings["max_set_size"]:
        yield joined(tag("b", "No set of loci is clearly linked to the trait."), f" {rest}")
    elif leads:
        yield joined(rest)
    if tests := facts.tests:
        passed = tests["significant_loci"]
        lead = counted(passed, "locus is", "loci are") if passed else "No locus is"
        threshold = f"(p below {p_value(tests['threshold'])}, for {tests['loci_tested']:,} tested)"
        yield joined(tag("b", f"{lead} significant"), f" when tested one at a time {threshold}.")
    if pairs := facts.result.pair_summary:
        count = pairs["significant"]
        lead = (
            counted(count, "test of a pair of loci shows", "tests of pairs of loci show")
            if count
            else "No pair of loci shows"
        )
        least = "At least " * (pairs["capped"] and count == pairs["listed"])
        yield joined(
            tag("b", f"{least}{lead} interaction"), f", after correction for {pairs['tests']:,} tests."
        )


def findings(facts: Facts) -> Html:
    unlabelled = [joined("There were no case and control labels, so no loci were tested.")]
    found = [_populations(facts), *(_association(facts) if facts.labelled else unlabelled)]
    return tag("ul", (tag("li", finding) for finding in found), class_="findings")


def trust(facts: Facts) -> Html:
    found = checks(facts)
    level, text = verdict(found)
    items = (
        tag(
            "li",
            tag("b", f"{own.level.value}: "),
            tag("span", prose(own.text)),
            class_=own.level.name.lower(),
        )
        for own in found
    )
    return joined(tag("p", text, class_=f"verdict {level.name.lower()}"), tag("ul", items, class_="checks"))


def for_notebook(result: Result) -> str:
    facts = Facts(result)
    tables = ((", " * bool(i), code(name)) for i, name in enumerate(result.tables))
    return tag(
        "div",
        paragraph(tag("b", "popstrata: "), what_was_analysed(facts)),
        findings(facts),
        trust(facts),
        paragraph("Tables: ", tables, ". Figures: ", code(".plot"), "."),
    )
