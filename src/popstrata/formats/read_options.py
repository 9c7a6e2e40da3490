"""The options for reading files. `--help` imports this, so it must not import NumPy."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Any

from popstrata.errors import InputError
from popstrata.options import Checked, flag, option

FORMATS = {
    "bed": "PLINK bed",
    "ped": "PLINK ped",
    "pgen": "pgen",
    "vcf": "VCF",
    "structure": "STRUCTURE",
    "genepop": "GENEPOP",
    "genalex": "GenAlEx",
    "allel": "scikit-allel",
    "npy": "NumPy",
}
HARD_CALL_THRESHOLD = 0.1
_SELECTING = "selecting samples and loci"
_LISTS = ("keep", "remove", "extract", "exclude")


def _layout(text: str, **metadata: Any) -> Any:
    return option(None, f"STRUCTURE format: {text}", formats=("structure",), **metadata)


def _selection(text: str, metavar: str) -> Any:
    return option(None, text, group=_SELECTING, metavar=metavar)


@dataclass(frozen=True)
class ReadOptions(Checked):
    """How to read the input, and which part of it. What is None is inferred from the file."""

    format: str | None = option(None, f"where name and content mislead: {', '.join(FORMATS)}")
    mainparams: str | None = _layout("a mainparams file that gives the layout")
    header_rows: int | None = _layout("rows above the first individual, names first")
    leading_columns: int | None = _layout("columns before the first locus, the ID included")
    id_column: int | None = _layout("1 if the first column holds IDs, 0 if there are none")
    population_column: int | None = _layout("the column of populations, or 0 for none")
    phenotype_column: int | None = _layout("the column of case/control labels")
    rows_per_individual: int | None = _layout("1, or the ploidy")
    missing_code: int | None = _layout("the number that marks a missing allele")
    ploidy: int | None = option(
        None,
        "STRUCTURE, GENEPOP and GenAlEx: allele copies at a locus",
        formats=("structure", "genepop", "genalex"),
    )
    worksheet: str | None = option(
        None, "GenAlEx: the worksheet that holds the genotypes", formats=("genalex",), metavar="NAME"
    )
    hard_call_threshold: float | None = option(
        None,
        "VCF and pgen: make calls from dosages, and set missing those further than this from a whole number "
        f"(default: a VCF's GT if it has one, or else {HARD_CALL_THRESHOLD})",
        formats=("vcf", "pgen"),
    )
    # Each list is a path or, from Python, the names themselves.
    keep: str | tuple[str, ...] | None = _selection(
        "use only the individuals in this list of IDs, or of families and IDs", "FILE"
    )
    remove: str | tuple[str, ...] | None = _selection("leave out the individuals in this list", "FILE")
    extract: str | tuple[str, ...] | None = _selection("use only the loci in this list of names", "FILE")
    exclude: str | tuple[str, ...] | None = _selection("leave out the loci in this list", "FILE")
    chr: str | None = _selection("use only these chromosomes, such as 1-22,X", "LIST")
    not_chr: str | None = _selection("leave out these chromosomes", "LIST")
    region: str | None = _selection("use only these regions, such as 6:25000000-34000000,7:1-500000", "LIST")
    not_region: str | None = _selection("leave out these regions", "LIST")
    mind: float | None = _selection("leave out individuals with more than this share missing", "X")
    geno: float | None = _selection("leave out loci with more than this share missing", "X")
    maf: float | None = _selection("leave out loci whose minor allele frequency is below this", "X")

    def __post_init__(self) -> None:
        for name in _LISTS:
            value = getattr(self, name)
            self._require(isinstance(value, Iterable | None), name, "the path of a list, or a list of names")
            if not isinstance(value, str | None):
                self._set(name, tuple(map(str, value)))
        for name in ("chr", "not_chr", "region", "not_region", "worksheet"):
            if not isinstance(value := getattr(self, name), str | None):
                self._set(name, ",".join(map(str, value)) if isinstance(value, Iterable) else str(value))
        for name, most in (("mind", 1), ("geno", 1), ("maf", 0.5), ("hard_call_threshold", 0.499)):
            self._real(name, 0, most, optional=True)

    @property
    def selects(self) -> bool:
        selecting = (entry.name for entry in fields(self) if entry.metadata.get("group") == _SELECTING)
        return any(getattr(self, name) is not None for name in selecting)

    @property
    def files(self) -> dict[str, str]:
        """The options that name a file."""
        values = {name: getattr(self, name) for name in ("mainparams", *_LISTS)}
        return {name: value for name, value in values.items() if isinstance(value, str)}

    def check_for(self, formats: Collection[str]) -> None:
        """Refuse an option that none of these formats would use."""
        for entry in fields(self):
            own = entry.metadata.get("formats")
            if own and getattr(self, entry.name) is not None and set(own).isdisjoint(formats):
                names = " or ".join(FORMATS[name] for name in own)
                raise InputError(f"{flag(entry)} applies only to files in {names} format. Leave it out.")
