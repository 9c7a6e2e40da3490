"""What assigning needs from a finished run. It is read from the summary and the tables alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from popstrata import result
from popstrata.driver.manifest import NAME
from popstrata.errors import InputError
from popstrata.formats.result_tables import parse_table
from popstrata.genotypes import Loci, offsets
from popstrata.sampler.assigning import Populations

FREQUENCIES = "frequencies.tsv"
_TABLES_WITH_PLACES = ("locus_quality", "ancestry_loci", "association")
_RAREST, _ROUNDING = 1e-7, 0.01


@dataclass(frozen=True)
class Reference:
    summary: dict[str, Any]
    loci: Loci  # those that have several alleles, and a name of their own
    populations: Populations


def read_reference(folder: Path) -> Reference:
    summary = result.read_summary(folder)
    try:
        if (folder / NAME).exists() and any(json.loads((folder / NAME).read_bytes()).get("recessive", ())):
            raise InputError(
                f"The run in {folder} has recessive alleles, which assigning cannot allow for. "
                "Run again with the new individuals among the others."
            )
        table = parse_table((folder / FREQUENCIES).read_bytes())
        loci, frequencies = _usable(table, summary["K"], _places(folder, summary))
        shares, alphas = np.array(summary["population_shares"], float), None
        floors = np.full(len(shares), _RAREST)
        admixed = summary.get("ancestry") == "admixed" and len(shares) > 1
        if summary["settings"]["method"] == "point":
            # An estimate of 0 would rule a population out. It becomes half a copy in its diploid members.
            floors = 0.5 / (2 * summary["individuals"] * shares + 1)
        elif admixed:
            alphas = np.array(summary.get("alpha") or np.ones(len(shares)), float)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise result.not_whole(folder, error) from error
    if not len(loci):
        raise InputError(
            f"No locus of the run in {folder} has both several alleles and a name of its own. "
            "Give the loci different names, and run it again."
        )
    frequencies = np.maximum(frequencies, floors[:, None])
    totals = np.add.reduceat(frequencies, loci.allele_start[:-1], axis=1)
    frequencies /= np.repeat(totals, np.diff(loci.allele_start), axis=1)
    return Reference(
        summary, loci, Populations(frequencies.astype(np.float32, order="C"), shares, admixed, alphas)
    )


def _places(folder: Path, summary: dict[str, Any]) -> pd.DataFrame:
    """Chromosomes and positions by name, from whichever table of loci this version of the results has."""
    names = [name for name in _TABLES_WITH_PLACES if name in summary["tables"]]
    table = parse_table((folder / f"{names[0]}.tsv").read_bytes()) if names else pd.DataFrame()
    table = table.reindex(columns=["locus", "chromosome", "position"])
    return table.drop_duplicates("locus", keep=False).set_index("locus")


def _usable(table: pd.DataFrame, n_populations: int, places: pd.DataFrame) -> tuple[Loci, np.ndarray]:
    frequencies = table[[f"pop{k + 1}" for k in range(n_populations)]].to_numpy(float)
    locus, names = pd.factorize(table.locus)
    if not np.isfinite(frequencies).all():
        raise ValueError(f"{FREQUENCIES} lacks some frequencies")
    # Loci that share a name have frequencies that sum to 2 or more.
    counts, totals = np.bincount(locus), np.bincount(locus, frequencies[:, 0])
    usable = (counts > 1) & (np.abs(totals - 1) < _ROUNDING)
    rows = np.flatnonzero(usable[locus])
    rows, places = rows[np.argsort(locus[rows], kind="stable")], places.reindex(names[usable])
    loci = Loci(
        names[usable].to_numpy(object),
        places.chromosome.to_numpy(object, na_value=""),
        places.position.fillna(0).to_numpy(np.int64),
        table.allele.to_numpy(object)[rows],
        offsets(counts[usable]),
    )
    return loci, frequencies[rows].T
