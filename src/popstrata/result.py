"""A finished run, as Python sees it."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popstrata.errors import InputError
from popstrata.formats.result_tables import parse_table
from popstrata.formats.traces import parse_traces

if TYPE_CHECKING:
    import pandas as pd

VERSION = 3
SUMMARY, TRACES = "summary.json", "traces.nc"
TABLES = (
    *(
        "membership",
        "sets",
        "credible_sets",
        "risks",
        "association",
        "frequencies",
        "ancestry_loci",
        "groups",
    ),
    *("membership_intervals", "migrants", "locations", "ancestral_frequencies", "fst"),
    *("sample_quality", "locus_quality", "relatives", "replicates", "choice_of_K"),
)
STATISTICS, PLINK_COVARIATES = "summary_statistics.tsv", "plink_covariates.txt"
Q_FILE, P_FILE, REPLICATES = "ancestry.Q", "ancestry.P", "replicates"
PAIRS, PAIR_SUMMARY = "pairs.tsv", "pairs.json"
ASSIGNMENT, ASSIGNMENT_VERSION = "assignment.json", 1


def mode_folder(folder: Path, rank: int) -> Path:
    """The best mode's tables are in the run's folder, and the others' in mode2, mode3 ..."""
    return folder / f"mode{rank + 1}" if rank else folder


def folder_of_K(folder: Path, K: int) -> Path:
    return folder / f"K{K}"


def not_whole(folder: Path, error: Exception) -> InputError:
    return InputError(
        f"{folder} holds no whole results ({error}). "
        f"If it is a run's folder, `popstrata resume {folder}` writes them."
    )


def read_summary(folder: Path, name: str = SUMMARY, version: int = VERSION) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads((folder / name).read_bytes())
        newer = summary["version"] > version
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise not_whole(folder, error) from error
    if newer:
        raise InputError(f"{folder} holds results from a newer popstrata. Upgrade popstrata to read them.")
    return summary


class Tables:
    """The tables of one mode. They are read at once and parsed when first used."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._content = {name: (folder / f"{name}.tsv").read_bytes() for name in names}
        self._parsed: dict[str, pd.DataFrame] = {}

    def _table(self, name: str) -> "pd.DataFrame":
        if name not in self._content:
            raise AttributeError(f"This run has no {name} table. It has: {', '.join(self._content)}.")
        if name not in self._parsed:
            self._parsed[name] = parse_table(self._content[name])
        return self._parsed[name]

    @property
    def membership(self) -> "pd.DataFrame":
        """Each sample's probability of belonging to each population, or its share of ancestry from each."""
        return self._table("membership")

    @property
    def membership_intervals(self) -> "pd.DataFrame":
        """Credible intervals of the shares, under admixed ancestry."""
        return self._table("membership_intervals")

    @property
    def fst(self) -> "pd.DataFrame":
        """Hudson's Fst between the populations."""
        return self._table("fst")

    @property
    def migrants(self) -> "pd.DataFrame":
        """With known populations: each reference individual's chance of a migrant ancestor."""
        return self._table("migrants")

    @property
    def locations(self) -> "pd.DataFrame":
        """With sampling locations: each one's α, or without admixture its shares of the populations."""
        return self._table("locations")

    @property
    def ancestral_frequencies(self) -> "pd.DataFrame":
        """What correlated frequencies have drifted from."""
        return self._table("ancestral_frequencies")

    @property
    def sets(self) -> "pd.DataFrame":
        """The signals, by falling evidence."""
        return self._table("sets")

    @property
    def credible_sets(self) -> "pd.DataFrame":
        """The loci that may be behind each signal. Only the default method has it."""
        return self._table("credible_sets")

    @property
    def risks(self) -> "pd.DataFrame":
        """Each signal's risk table."""
        return self._table("risks")

    @property
    def association(self) -> "pd.DataFrame":
        """One row a locus. Only labelled runs have it."""
        return self._table("association")

    @property
    def frequencies(self) -> "pd.DataFrame":
        """The posterior mean frequency in each population of each allele of the ancestry loci."""
        return self._table("frequencies")

    @property
    def ancestry_loci(self) -> "pd.DataFrame":
        """Each locus's probability of differing between populations. Only the default method has it."""
        return self._table("ancestry_loci")

    @property
    def groups(self) -> "pd.DataFrame":
        """Mean membership in each known sampling group, where there are any."""
        return self._table("groups")


class Assignment(Tables):
    """New individuals' `membership`, and under admixed ancestry their `membership_intervals`."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._source = folder.absolute()
        self.summary = read_summary(folder, ASSIGNMENT, ASSIGNMENT_VERSION)
        super().__init__(folder, self.summary["tables"])

    def __repr__(self) -> str:
        return "<popstrata assignment: K = {K}, {individuals} individuals, {outliers} outliers>".format(
            **self.summary
        )


class Result(Tables):
    """The best mode's tables, with the summary and traces. Later changes to the folder do not affect it."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._source = folder.absolute()
        self.summary = read_summary(folder)
        try:
            names = self.summary["tables"]
            super().__init__(folder, names)
            names = self.summary.get("tables_of_each_mode", names)
            others = range(1, len(self.summary["modes"]))
            self.modes: list[Tables] = [self, *(Tables(mode_folder(folder, rank), names) for rank in others)]
            self._traces = (folder / TRACES).read_bytes()
            self.pair_summary: dict[str, Any] | None = None
            """The number of tests, the threshold and the best pairs, once `pairs` has been run."""
            if (folder / PAIR_SUMMARY).exists() and (folder / PAIRS).exists():
                self.pair_summary = json.loads((folder / PAIR_SUMMARY).read_bytes())
                self._content["pairs"] = (folder / PAIRS).read_bytes()
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise not_whole(folder, error) from error

    @property
    def sample_quality(self) -> "pd.DataFrame":
        """Each sample's missing calls and heterozygosity, and why it was left out of the tests."""
        return self._table("sample_quality")

    @property
    def locus_quality(self) -> "pd.DataFrame":
        """Each locus's call rate, and why it was left out of the ancestry loci."""
        return self._table("locus_quality")

    @property
    def relatives(self) -> "pd.DataFrame":
        """Duplicates and close relatives, closest first."""
        return self._table("relatives")

    @cached_property
    def by_K(self) -> dict[int, "Result"]:
        """The result at each K of a grid. These alone are read from the folder when first used."""
        return {K: Result(folder_of_K(self._source, K)) for K in self.summary.get("grid", [])}

    @property
    def replicates(self) -> "pd.DataFrame":
        """Each chain's seed, mode and Ln P(D)."""
        return self._table("replicates")

    @property
    def choice_of_K(self) -> "pd.DataFrame":
        """The evidence for each K, unless one K was given."""
        return self._table("choice_of_K")

    @cached_property
    def traces(self) -> "pd.DataFrame":
        """One row for each kept sweep of each chain."""
        return parse_traces(self._traces)

    @property
    def pairs(self) -> "pd.DataFrame":
        """Pairs of loci, by the rising p-value of their interaction. `popstrata.pairs` adds this table."""
        return self._table("pairs")

    def __repr__(self) -> str:
        summary = self.summary
        state = "converged" if summary["converged"] else "not converged"
        return (
            f"<popstrata result: K = {summary['K']}, {summary['individuals']} individuals, "
            f"{summary['loci']} loci, {len(summary['signals'])} signals, "
            f"{state} after {summary['sweeps']} sweeps>"
        )
