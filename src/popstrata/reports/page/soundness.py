"""The sections on convergence, on the quality of the data, and on what was run."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

import pandas as pd

from popstrata.options import flag
from popstrata.reports.facts import Facts
from popstrata.reports.page.markup import Html, code, decimal, paragraph, percent, table, tag
from popstrata.reports.page.methods import methods as methods_of
from popstrata.reports.page.trust import in_words
from popstrata.settings import Settings

if TYPE_CHECKING:
    from popstrata.reports.page.document import Page

_MOST_ROWS, _MOST_FILES, _MUCH_MISSING = 10, 30, 0.1


def convergence(page: Page) -> Iterator[Html]:
    facts, summary = page.facts, page.facts.summary
    if facts.method != "point":
        caption = "The sweeps after burn-in. Converged chains overlap and show no trend. "
        yield page.figure(
            "traces",
            page.plot.traces,
            caption + "Each chain has a shade of grey, and each population its colour.",
        )
    if summary["diagnostics"]:
        worst = sorted(summary["diagnostics"].items(), key=lambda item: -(item[1]["r_hat"] or float("inf")))
        rows = (
            [
                in_words(name).removeprefix("the ").capitalize(),
                decimal(own["r_hat"], 3),
                decimal(own["effective_size"], 0),
            ]
            for name, own in worst[:_MOST_ROWS]
        )
        caption = (
            "The worst first. R-hat should be at most 1.05. The effective sample size should be 100 or more"
        )
        caption += (
            ", times the share of the chains that are in the best mode." if len(summary["modes"]) > 1 else "."
        )
        yield table(["Quantity", "R-hat", "Effective sample size"], rows, 1, caption)
    if len(modes := summary["modes"]) > 1:
        yield tag("h3", "Modes")
        caption = "The different solutions that were found. The rest of this page is of the first."
        yield page.figure("ancestry_by_mode", page.plot.ancestry_by_mode, caption)
        fits = (
            [str(i + 1), str(len(own["chains"])), decimal(own["mean_log_likelihood"], 0)]
            for i, own in enumerate(modes)
        )
        yield table(
            ["Mode", "Found by", "Mean log-likelihood"],
            fits,
            1,
            "The others' tables are in `mode2/` and so on.",
        )


def _counts(facts: Facts) -> Iterator[tuple[str, int]]:
    quality = facts.quality
    yield "Loci used for ancestry", quality["ancestry_loci"]
    yield from (
        (f"Loci left out of ancestry: {why}", n) for why, n in quality["left_out_of_ancestry"].items() if n
    )
    yield "Loci that do not vary", quality["monomorphic_loci"]
    yield "Loci with over 10% missing", quality["loci_with_much_missing"]
    yield "Individuals with over 10% missing", quality["individuals_with_much_missing"]
    yield from (
        (f"Individuals left out of the tests: {why}", n) for why, n in quality["left_out_of_tests"].items()
    )
    yield from ((f"Related pairs: {degree}", n) for degree, n in quality["related_pairs"].items() if n)


def quality(page: Page) -> Iterator[Html]:
    facts = page.facts
    if not facts.quality:
        return
    least = decimal(facts.quality["kinship_threshold"], 3)
    kinship = {
        "relatives": f"Relatives were looked for down to a kinship of {least}",
        "duplicates": "These loci can show duplicates, but not relatives",
        "none": "These loci are too few to show duplicates or relatives",
    }[facts.quality["kinship_assessed"]]
    kinship += (
        ", and none were found."
        if facts.quality["kinship_threshold"] and not facts.quality["related_individuals"]
        else "."
    )
    yield table(["", "Count"], ([name, f"{count:,}"] for name, count in _counts(facts)), 1, kinship)
    caption = "An individual far from the rest may be a poor, mixed or inbred sample. Populations differ too."
    yield page.figure("quality", page.plot.quality, caption)
    if facts.quality["individuals_with_much_missing"]:
        blocks = facts.result.blocks("sample_quality", "sample|missing")
        worst = pd.concat(own.nlargest(_MOST_ROWS, "missing") for own in blocks).nlargest(
            _MOST_ROWS, "missing"
        )
        rows = (
            [name, percent(share)]
            for name, share in zip(worst["sample"], worst.missing, strict=True)
            if share > _MUCH_MISSING
        )
        shown = table(["Sample", "Missing"], rows, 1, "From `sample_quality.tsv`.")
        yield tag("details", tag("summary", "The individuals with the most missing calls"), shown)
    if facts.quality["related_individuals"]:
        closest = next(facts.result.blocks("relatives")).head(_MOST_ROWS).to_dict("records")
        pairs = (
            [row["sample1"], row["sample2"], row["relation"], decimal(row["kinship"], 3)] for row in closest
        )
        shown = table(["Sample", "Sample", "Relation", "Kinship"], pairs, 3, "From `relatives.tsv`.")
        yield tag("details", tag("summary", "The closest relatives"), shown)


def file_names(facts: Facts) -> list[str]:
    """Without their folders, which are no business of those whom the page is sent to."""
    return [PureWindowsPath(path).name for path in facts.summary["input"]["files"]]


def methods(page: Page) -> Iterator[Html]:
    facts = page.facts
    yield methods_of(facts)
    flags = {entry.name: flag(entry) for entry in fields(Settings)} | {"K": "-K"}
    settings = (
        [code(flags.get(name, name)), ",".join(map(str, value)) if isinstance(value, list) else str(value)]
        for name, value in facts.settings.items()
        if value is not None and value is not False
    )
    files = list(zip(file_names(facts), map(code, facts.summary["input"]["files"].values()), strict=True))
    yield tag(
        "details",
        tag("summary", "Settings, inputs and versions"),
        table(["Option", "Value"], settings, 2),
        table(["Input", "Digest"], files[:_MOST_FILES], 2, "`summary.json` lists all.") if files else "",
        paragraph(", ".join(f"{name} {version}" for name, version in facts.summary["versions"].items())),
    )
