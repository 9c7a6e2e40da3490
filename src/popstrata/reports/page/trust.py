"""Whether a run's findings can be trusted: each check, passed or not, in plain words."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from popstrata.formats.source import counted
from popstrata.reports.facts import FINDING, Facts
from popstrata.reports.page.markup import chance, listing, percent

_SURE_K, _SURE_MEMBER, _MOSTLY = 0.8, 0.9, 0.5
_WIDE_INTERVAL, _FEWEST_MEMBERS, _DEFLATED, _MANY_RELATED, _MANY_INCOMPLETE = 0.4, 2, 0.8, 0.1, 0.05
_QUANTITIES = {
    "label_log_likelihood": "the labels' log-likelihood",
    "log_likelihood": "the genotypes' log-likelihood",
    r"share_pop(\d+)": r"population \1's share",
    r"membership_pop(\d+)": r"ancestry from population \1",
}


class Level(Enum):
    PROBLEM = "Problem"
    CAUTION = "Caution"
    PASSED = "Passed"


class Check(NamedTuple):
    level: Level
    text: str


def in_words(text: str) -> str:
    """With the names of traces spelled out."""
    for name, words in _QUANTITIES.items():
        text = re.sub(name, words, text)
    return text


def _convergence(facts: Facts) -> Iterator[Check]:
    summary, chains = facts.summary, facts.settings["chains"]
    if len(modes := summary["modes"]) > 1:
        tries = "starts" if facts.method == "point" else "chains"
        yield Check(
            Level.PROBLEM,
            f"The {tries} found {len(modes)} different solutions, "
            f"or modes. This page shows the most likely, which {len(modes[0]['chains'])} of {chains} found. "
            "Compare the modes below, and try another K.",
        )
    if problems := [own for own in summary["problems"] if "different modes" not in own]:
        remedy = f" Run on with `popstrata resume DIR --sweeps {2 * summary['sweeps']}`."
        text = f"The run has not converged: {in_words('; '.join(problems))}."
        yield Check(Level.PROBLEM, text + remedy * (facts.method != "point"))
    if not summary["converged"]:
        return
    if facts.method == "point":
        yield Check(Level.PASSED, "The likelihood reached a maximum. This method gives no intervals.")
    elif chains == 1:
        yield Check(Level.CAUTION, "The one chain is steady, but only several can show other solutions.")
    else:
        yield Check(Level.PASSED, f"All {chains} chains converged on the same solution.")


def _grid(facts: Facts) -> Iterator[Check]:
    table = facts.table("choice_of_K")
    if unsettled := [str(K) for K in table.K[table.converged == 0] if K != facts.K]:
        which = f"fit{'s' * (len(unsettled) > 1)} at K = {listing(unsettled)}"
        yield Check(Level.CAUTION, f"The {which} did not converge, so compare across K with care.")


def _choice(facts: Facts) -> Iterator[Check]:
    if evidence := facts.choice.get("K"):
        probability = evidence["probability"][facts.K - 1]
        if facts.choice.get("more"):
            most, remedy = (
                len(evidence["probability"]),
                "a wider `-K`" if facts.grid else "a larger `--max-K`",
            )
            text = f"The genotypes show more structure than {counted(most, 'population')} can hold."
            yield Check(Level.CAUTION, f"{text} Families and clines can do that too. Try {remedy}.")
        elif probability < _SURE_K:
            text = f"K = {facts.K} has probability {chance(probability)}."
            yield Check(Level.CAUTION, f"The number of populations is uncertain: {text}")
        else:
            yield Check(Level.PASSED, f"K = {facts.K} has probability {chance(probability)}.")
    if facts.choice.get("regional_axis"):
        yield Check(
            Level.CAUTION,
            "One stretch of loci divides the individuals as an inversion would, and was not counted as "
            "structure. If those loci are ancestry markers, give `-K` and `--ancestry`.",
        )


def _structure(facts: Facts) -> Iterator[Check]:
    sizes = np.array(facts.summary["population_shares"]) * facts.summary["individuals"]
    if empty := [str(k + 1) for k in np.flatnonzero(sizes < _FEWEST_MEMBERS)]:
        which = "Population " + empty[0] + " is" if len(empty) == 1 else f"Populations {listing(empty)} are"
        yield Check(Level.CAUTION, f"{which} almost empty, so K may be too large.")
    if "membership_intervals" in facts.result.tables:
        blocks = facts.result.blocks("membership_intervals", r"pop\d+_(low|high)")
        widths = [
            (own.filter(like="high").to_numpy() - own.filter(like="low").to_numpy()).max(axis=1)
            for own in blocks
        ]
        width = float(np.median(np.concatenate(widths)))
        weak = width > _WIDE_INTERVAL
        text = f"a typical individual's least certain share has an interval {width:.2g} wide."
    elif not facts.admixed:
        sure = float(np.mean(facts.memberships.max(axis=1) >= _SURE_MEMBER))
        weak = sure < _MOSTLY
        text = f"{percent(sure)} of individuals are placed with probability {_SURE_MEMBER} or more."
    else:
        return
    if weak:
        yield Check(Level.CAUTION, f"The structure is weak: {text} Mixed bars may show doubt, not admixture.")
    elif not any("weakly" in caution for caution in facts.tests.get("cautions", [])):
        yield Check(Level.PASSED, f"The populations are told apart: {text}")


def _association(facts: Facts) -> Iterator[Check]:
    if facts.method == "paper":
        yield Check(
            Level.CAUTION,
            "The paper's algorithm picks a set of loci even from noise, so its signals are not evidence. "
            "Go by the p-values, or use the default method.",
        )
    cautions, inflation = facts.tests.get("cautions", []), facts.tests.get("inflation")
    # They may name a user's loci, whose backticks are not ours.
    yield from (Check(Level.CAUTION, caution.replace("`", "'")) for caution in cautions)
    if inflation and inflation < _DEFLATED:
        strong = any(signal["probability"] >= FINDING for signal in facts.signals)
        why = " A few huge effects among relatives can do that."
        text = f"Genomic inflation is {inflation:.2f}, so the p-values of other loci may be too cautious."
        yield Check(Level.CAUTION, text + why * bool(strong and facts.tests["individuals_in_blocks"]))
    elif inflation and not any("inflation" in caution for caution in cautions):
        yield Check(Level.PASSED, f"Genomic inflation is {inflation:.2f}, where 1 means none.")


def _data(facts: Facts) -> Iterator[Check]:
    quality, everyone = facts.quality, facts.summary["individuals"]
    if duplicates := quality["related_pairs"]["duplicate"]:
        pairs = counted(duplicates, "pair of samples is", "pairs of samples are")
        yield Check(Level.CAUTION, f"{pairs} duplicates, twins or clones.")
    if facts.K > 1 and quality["related_individuals"] > _MANY_RELATED * everyone:
        share = percent(quality["related_individuals"] / everyone)
        text = f"{share} of individuals have a relative in the sample, so a population may be a family."
        yield Check(Level.CAUTION, text)
    if (incomplete := quality["individuals_with_much_missing"]) > _MANY_INCOMPLETE * everyone:
        yield Check(
            Level.CAUTION,
            f"{percent(incomplete / everyone)} of individuals lack over a tenth of their calls.",
        )


def checks(facts: Facts) -> list[Check]:
    """The gravest first."""
    kinds = [
        (_convergence, True),
        (_grid, facts.grid),
        (_choice, True),
        (_structure, facts.K > 1),
        (_association, facts.labelled),
        (_data, facts.quality),
    ]
    found = [check for kind, applies in kinds if applies for check in kind(facts)]
    return sorted(found, key=lambda check: list(Level).index(check.level))


def verdict(found: list[Check]) -> Check:
    cautions = sum(check.level is Level.CAUTION for check in found)
    if found[0].level is Level.PROBLEM:
        return Check(Level.PROBLEM, "Not yet. Treat these findings as provisional.")
    if cautions:
        return Check(Level.CAUTION, f"The run converged, with {counted(cautions, 'caution')} to weigh.")
    return Check(Level.PASSED, "The run converged, and no check raised a doubt.")
