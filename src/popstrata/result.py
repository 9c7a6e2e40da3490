"""A finished run, as Python sees it."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popstrata.errors import InputError
from popstrata.formats.result_tables import parse_blocks
from popstrata.formats.traces import parse_traces
from popstrata.snapshots import Snapshot

if TYPE_CHECKING:
    import pandas as pd

    from popstrata.reports.figures.plots import Plots

VERSION = 3
SUMMARY, TRACES, MANIFEST = "summary.json", "traces.nc", "run.json"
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
_CELLS_AT_ONCE = 500_000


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
    """The tables of one mode. Each is parsed when first used."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self.folder: Path | None = folder
        self._content = {name: Snapshot(folder / f"{name}.tsv") for name in names}
        self._parsed: dict[str, pd.DataFrame] = {}

    @property
    def tables(self) -> list[str]:
        """The names of the tables that there are."""
        return list(self._content)

    def blocks(self, name: str, columns: str = ".*") -> Iterator[pd.DataFrame]:
        """A table too large to hold, some rows at a time. `columns` is a pattern for their whole names."""
        return parse_blocks(
            self._file(name).open(), lambda own: bool(re.fullmatch(columns, own)), _CELLS_AT_ONCE
        )

    def detach(self) -> None:
        """Take everything into memory, so that the folder can be removed."""
        self.folder = None
        for file in self._content.values():
            file.release()

    def _file(self, name: str) -> Snapshot:
        if name not in self._content:
            raise AttributeError(f"This run has no {name} table. It has: {', '.join(self._content)}.")
        return self._content[name]

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._parsed:
            self._parsed[name] = next(parse_blocks(self._file(name).open()))
        return self._parsed[name]

    @property
    def membership(self) -> pd.DataFrame:
        """Each sample's probability of belonging to each population, or its share of ancestry from each."""
        return self._table("membership")

    @property
    def membership_intervals(self) -> pd.DataFrame:
        """Credible intervals of the shares, under admixed ancestry."""
        return self._table("membership_intervals")

    @property
    def fst(self) -> pd.DataFrame:
        """Hudson's Fst between the populations."""
        return self._table("fst")

    @property
    def migrants(self) -> pd.DataFrame:
        """With known populations: each reference individual's chance of a migrant ancestor."""
        return self._table("migrants")

    @property
    def locations(self) -> pd.DataFrame:
        """With sampling locations: each one's α, or without admixture its shares of the populations."""
        return self._table("locations")

    @property
    def ancestral_frequencies(self) -> pd.DataFrame:
        """What correlated frequencies have drifted from."""
        return self._table("ancestral_frequencies")

    @property
    def sets(self) -> pd.DataFrame:
        """The signals, by falling evidence."""
        return self._table("sets")

    @property
    def credible_sets(self) -> pd.DataFrame:
        """The loci that may be behind each signal. Only the default method has it."""
        return self._table("credible_sets")

    @property
    def risks(self) -> pd.DataFrame:
        """Each signal's risk table."""
        return self._table("risks")

    @property
    def association(self) -> pd.DataFrame:
        """One row a locus. Only labelled runs have it."""
        return self._table("association")

    @property
    def frequencies(self) -> pd.DataFrame:
        """The posterior mean frequency in each population of each allele of the ancestry loci."""
        return self._table("frequencies")

    @property
    def ancestry_loci(self) -> pd.DataFrame:
        """Each locus's probability of differing between populations. Only the default method has it."""
        return self._table("ancestry_loci")

    @property
    def groups(self) -> pd.DataFrame:
        """Mean membership in each known sampling group, where there are any."""
        return self._table("groups")


class Assignment(Tables):
    """New individuals' `membership`, and under admixed ancestry their `membership_intervals`."""

    def __init__(self, folder: Path) -> None:
        self.summary = read_summary(folder, ASSIGNMENT, ASSIGNMENT_VERSION)
        super().__init__(folder, self.summary["tables"])

    def __repr__(self) -> str:
        return "<popstrata assignment: K = {K}, {individuals} individuals, {outliers} outliers>".format(
            **self.summary
        )


class Result(Tables):
    """The best mode's tables, with the summary and traces. Later changes to the folder do not affect it."""

    def __init__(self, folder: Path) -> None:
        self._source = folder.absolute()
        self.summary = read_summary(folder)
        try:
            names = self.summary["tables"]
            super().__init__(folder, names)
            names = self.summary.get("tables_of_each_mode", names)
            others = range(1, len(self.summary["modes"]))
            self.modes: list[Tables] = [self, *(Tables(mode_folder(folder, rank), names) for rank in others)]
            self._traces = Snapshot(folder / TRACES)
            self._manifest = Snapshot(folder / MANIFEST) if (folder / MANIFEST).exists() else None
            self.pair_summary: dict[str, Any] | None = None
            """The number of tests, the threshold and the best pairs, once `pairs` has been run."""
            if (folder / PAIR_SUMMARY).exists() and (folder / PAIRS).exists():
                self.pair_summary = json.loads((folder / PAIR_SUMMARY).read_bytes())
                self._content["pairs"] = Snapshot(folder / PAIRS)
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise not_whole(folder, error) from error

    def detach(self) -> None:
        super().detach()
        for part in (*self.modes[1:], *self.by_K.values()):
            part.detach()
        for file in filter(None, (self._traces, self._manifest)):
            file.release()

    @cached_property
    def plot(self) -> Plots:
        """The report's figures, as in `result.plot.ancestry()`."""
        from popstrata.reports.figures.plots import Plots  # matplotlib is slow to load

        return Plots(self)

    @cached_property
    def _request(self) -> dict[str, Any]:
        saved = json.loads(self._manifest.read()) if self._manifest else {}
        return {name: saved[name] for name in ("groups", "labels", "sheets") if name in saved}

    @property
    def sample_groups(self) -> list[str]:
        """Each sample's known group, or "", in the order of `membership`."""
        return self._request.get("groups") or [""] * self.summary["individuals"]

    @property
    def labels(self) -> list[int]:
        """Each sample's label as it was analysed: 1 for a case, 0 for a control and -1 for neither."""
        return self._request.get("labels") or [-1] * self.summary["individuals"]

    @property
    def trait(self) -> str | None:
        """The name of the labels' column, if one was given."""
        name: str | None = self._request.get("sheets", {}).get("pheno_name")
        return name

    @property
    def sample_quality(self) -> pd.DataFrame:
        """Each sample's missing calls and heterozygosity, and why it was left out of the tests."""
        return self._table("sample_quality")

    @property
    def locus_quality(self) -> pd.DataFrame:
        """Each locus's call rate, and why it was left out of the ancestry loci."""
        return self._table("locus_quality")

    @property
    def relatives(self) -> pd.DataFrame:
        """Duplicates and close relatives, closest first."""
        return self._table("relatives")

    @cached_property
    def by_K(self) -> dict[int, Result]:
        """The result at each K of a grid. These alone are read from the folder when first used."""
        return {K: Result(folder_of_K(self._source, K)) for K in self.summary.get("grid", [])}

    @property
    def replicates(self) -> pd.DataFrame:
        """Each chain's seed, mode and Ln P(D)."""
        return self._table("replicates")

    @property
    def choice_of_K(self) -> pd.DataFrame:
        """The evidence for each K, unless one K was given."""
        return self._table("choice_of_K")

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row for each kept sweep of each chain."""
        return parse_traces(self._traces.read())

    @property
    def pairs(self) -> pd.DataFrame:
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

    def _repr_html_(self) -> str:
        """For notebooks: the findings, and whether they can be trusted."""
        from popstrata.reports.page.opening import for_notebook

        return for_notebook(self)
