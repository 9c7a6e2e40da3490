"""Writes STRUCTURE's result files. Other programs parse them by these words, blank lines and spaces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from popstrata import __version__
from popstrata.files import written_whole
from popstrata.formats.structure.columns import allele_code
from popstrata.formats.structure.data_file import DataFile, Tallies
from popstrata_kernels.arrays import F64, I64

_RULE = "-" * 44
_MODEL_LINES = {
    "RECESSIVEALLELES": "RECESSIVE ALLELES model used",
    "NOADMIX": "NO ADMIXTURE model assumed",
    "STARTATPOPINFO": "STARTATPOPINFO turned on",
    "LOCPRIOR": "LOCPRIOR model used",
}


@dataclass(frozen=True)
class Estimates:
    """Posterior means. Tables have a column for each population, and what a model lacks is absent."""

    membership: F64  # [individual]
    intervals: F64 | None  # [individual, population, low or high]
    migrants: dict[int, tuple[int, F64]]  # a known individual's home, and chances [population, generation]
    alleles: list[str]
    allele_start: I64  # [locus + 1]
    frequencies: F64  # [allele]
    ancestral_frequencies: F64 | None
    log_likelihood: float
    log_likelihood_variance: float
    log_evidence: float
    parameters: dict[str, F64]  # alpha, lambda, Fst, nu and r
    locations: dict[int, F64]  # local alphas, or without admixture the populations' shares


def _numbers(values: Iterable[float], digits: int, after: str = " ") -> str:
    return "".join(f"{value:.{digits}f}{after}" for value in values)


def _write(path: Path, lines: Iterable[str]) -> Path:
    with written_whole(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


@dataclass(frozen=True)
class ResultWriter:
    data: DataFile
    tallies: Tallies
    estimates: Estimates
    keys: Mapping[str, float | str]  # every parameter's value in this run

    def _column(self, key: str) -> list[str]:
        """Each cell as one word, since readers split lines at spaces."""
        cells = self.data.cells(key)
        if key == "POPDATA":
            missing = str(self.keys["MISSING"])
            cells = [cell.removesuffix(".0") if allele_code(cell) is not None else cell for cell in cells]
            cells = [cell or missing for cell in cells]
        return ["_".join(cell.split()) for cell in cells]

    def write_membership(self, path: Path) -> Path:
        rows = self.estimates.membership
        labels = [f"{label:>12}" for label in self._column("LABEL")] or [
            f"{n + 1:4}" for n in range(len(rows))
        ]
        groups = [f"{group:>2} " for group in self._column("POPDATA")] or [""] * len(rows)
        return _write(
            path,
            (f"{a} {b}{_numbers(row, 4)}" for a, b, row in zip(labels, groups, rows.tolist(), strict=True)),
        )

    def write_report(self, path: Path) -> Path:
        parts = (
            self._title,
            self._groups,
            self._distances,
            self._means,
            self._ancestry,
            self._loci,
            self._keys,
        )
        return _write(path, (line for part in parts for line in part()))

    def _title(self) -> Iterator[str]:
        keys = self.keys
        yield from ("", "", "-" * 52)
        yield "popstrata, in the format of STRUCTURE by Pritchard, Stephens and Donnelly (2000)"
        yield "     and Falush, Stephens and Pritchard (2003)"
        yield "       These results are not from STRUCTURE itself"
        yield from (f"             popstrata {__version__}", "-" * 52, "", "", "")
        flags = f"-K {keys['MAXPOPS']} -i {keys['INFILE']} -o {keys['OUTFILE']} -D {keys['SEED']}"
        yield f"Command line arguments:   popstrata structure {flags}"
        yield from (f"Input File:    {keys['INFILE']}", "", "Run parameters:")
        yield from (f"   {keys['NUMINDS']} individuals", f"   {keys['NUMLOCI']} loci")
        yield f"   {keys['MAXPOPS']} populations assumed"
        yield from (f"   {keys['BURNIN']} Burn-in period", f"   {keys['NUMREPS']} Reps")
        if keys["USEPOPINFO"]:
            yield from ("USEPOPINFO turned on", f"MIGRPRIOR = {keys['MIGRPRIOR']:.4f}")
        yield from (line for key, line in _MODEL_LINES.items() if keys[key])
        yield from ["RANDOMIZE turned off"] * (not keys["RANDOMIZE"])
        yield from ("", "", _RULE)

    def _groups(self) -> Iterator[str]:
        membership, groups = self.estimates.membership, np.array(self._column("POPDATA"))
        K = membership.shape[1]
        if not groups.size:
            yield from ("Overall proportion of membership of the", f"sample in each of the {K} clusters", "")
            yield from ("Inferred Clusters", "".join(f" {k + 1:2}    " for k in range(K)))
            yield from (_numbers(membership.mean(axis=0), 3, "  "), "", _RULE)
            return
        yield "Proportion of membership of each pre-defined"
        yield from (f" population in each of the {K} clusters", "")
        padding = " " * 7 * (3 - K)
        yield f"Given    Inferred Clusters{' ' * 7 * (K - 3)}       Number of"
        yield from (f" Pop    {''.join(f'  {k + 1:2}   ' for k in range(K))}{padding}   Individuals", "")
        for group in sorted(dict.fromkeys(groups.tolist()), key=lambda name: allele_code(name) or 0):
            own = membership[groups == group]
            yield f"{group:>3}:     {_numbers(own.mean(axis=0), 3, '  ')}{padding}    {len(own):3}"
        yield _RULE

    def _distances(self) -> Iterator[str]:
        frequencies = self.estimates.frequencies
        identity = frequencies.T @ frequencies / self.data.layout.n_loci
        within = identity.diagonal()
        net = ((within + within[:, None]) / 2 - identity).clip(0)
        yield from ("", "Allele-freq. divergence among pops (Net nucleotide distance),")
        yield from ("computed using point estimates of P.", "")
        yield "     " + "".join(f"{k + 1:2}      " for k in range(len(net)))
        for k, row in enumerate(net):
            yield f"{k + 1:2}   {_numbers(row[:k], 4, '  ')}   -    {_numbers(row[k + 1 :], 4, '  ')}"
        yield from ("", "Average distances (expected heterozygosity) between individuals in same cluster:")
        typed = np.mean(np.diff(self.estimates.allele_start) > 0)
        yield from (f"cluster {k + 1:2}  : {value:.4f} " for k, value in enumerate((typed - within).clip(0)))
        yield from ("", _RULE)

    def _mean(self, name: str, each: bool) -> Iterator[str]:
        values = self.estimates.parameters[name]
        yield from [""] * (each and name != "lambda")
        for k, value in enumerate(values if each else values[:1], start=1):
            own = f"{name}{k}" if name == "lambda" else f"{name}_{k}"
            yield from [""] * (name == "lambda")
            yield f"Mean value of {own if each else name:<13} = {value:.4f}"

    def _locations(self, name: str) -> Iterator[str]:
        yield f"Mean value of {name} for each location:"
        for location, values in self.estimates.locations.items():
            yield f"\tlocation {location:2}:  {_numbers(values, 4, '  ')}".rstrip()

    def _means(self) -> Iterator[str]:
        found, keys = self.estimates, self.keys
        yield f"Estimated Ln Prob of Data   = {found.log_evidence:.1f}"
        yield f"Mean value of ln likelihood = {found.log_likelihood:.1f}"
        yield f"Variance of ln likelihood   = {found.log_likelihood_variance:.1f}"
        if "alpha" in found.parameters:
            yield from self._mean("alpha", bool(keys["POPALPHAS"]))
            yield from ("", *self._locations("alpha_local")) if found.locations else ()
        if "lambda" in found.parameters:
            yield from self._mean("lambda", bool(keys["POPSPECIFICLAMBDA"]))
        if "Fst" in found.parameters:
            yield from self._mean("Fst", not keys["ONEFST"])
        else:
            yield "Allele frequencies uncorrelated"
        if keys["PFROMPOPFLAGONLY"]:
            yield "Allele frequencies updated using individuals with POPFLAG=1 ONLY."
        yield ""
        if "r" in found.parameters:
            yield f"Mean value of r = {found.parameters['r'][0]:.4f}"
        if "nu" in found.parameters:
            yield f"Mean value of nu =  {_numbers(found.parameters['nu'], 4)}".rstrip()
            yield from self._locations("gamma")

    def _ancestry(self) -> Iterator[str]:
        found, labels, groups = self.estimates, self._column("LABEL"), self._column("POPDATA")
        yield from ("", "Inferred ancestry of individuals:")
        titles = f"    {'    Label' * bool(labels)} (%Miss) {'Pop' * bool(groups)}"
        if self.keys["USEPOPINFO"]:
            yield from ("Probability of being from assumed population | prob of other pops", titles)
        elif found.intervals is None:
            yield f"{titles}:  Inferred clusters"
        else:
            yield f"{titles}:  Inferred clusters (and {self.keys['ANCESTPINT']:.0%} probability intervals)"
        for n, missing in enumerate(self.tallies.missing_by_individual):
            label, group = f"{labels[n]:>8} " if labels else "", f"{groups[n]:>2} " if groups else ""
            yield f"{n + 1:3} {label}  {f'({int(missing)})':>4}   {group}:  {self._origins(n)}"

    def _origins(self, n: int) -> str:
        found = self.estimates
        if n in found.migrants:
            home, chances = found.migrants[n]
            others = [f"Pop {k + 1}: {_numbers(row, 3)} | " for k, row in enumerate(chances) if k != home]
            stars = "*" * sum(int(chances[home, 0] < limit) for limit in (0.5, 0.3, 0.1))
            return f"{chances[home, 0]:.3f} | {''.join(others)} {stars}"
        if found.intervals is None:
            return _numbers(found.membership[n], 3)
        intervals = "".join(f"({low:.3f},{high:.3f}) " for low, high in found.intervals[n])
        return f"{_numbers(found.membership[n], 3)}    {intervals}"

    def _loci(self) -> Iterator[str]:
        found, names, recessive = self.estimates, self.data.layout.names, self.data.recessive()
        ancestral = found.ancestral_frequencies
        yield from ("", "", "Estimated Allele Frequencies in each cluster")
        yield from ["First column gives estimated ancestral frequencies"] * (ancestral is not None)
        yield from ("", "")
        for locus, (start, stop) in enumerate(pairwise(found.allele_start.tolist())):
            yield f"Locus {locus + 1} : " + (f"{names[locus]} " if names else "")
            yield from (
                f"{stop - start} alleles",
                f"{self.tallies.missing_by_locus[locus]:.1f}% missing data",
            )
            unseen = recessive[locus] if recessive and not self.tallies.recessive_seen[locus] else None
            for slot in range(start, stop):
                allele = "Null" if found.alleles[slot] == unseen else found.alleles[slot]
                first = "" if ancestral is None else f"({ancestral[slot]:.3f}) "
                yield f"{allele:>4}   {first}{_numbers(found.frequencies[slot].tolist(), 3)}"
            yield ""

    def _keys(self) -> Iterator[str]:
        yield "Values of parameters used in structure:"
        yield "".join(f"{key}={value},\t" for key, value in self.keys.items()).replace(
            "INFILE", "DATAFILE", 1
        )
