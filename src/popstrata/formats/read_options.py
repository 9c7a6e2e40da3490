"""The options for reading files. `--help` imports this, so it must not import NumPy."""

from dataclasses import dataclass

from popstrata.options import option


@dataclass(frozen=True)
class ReadOptions:
    """How to read the input. What is None is inferred from the file."""

    format: str | None = option(None, "bed, ped, vcf, structure or npy, where name and content mislead")
    mainparams: str | None = option(None, "STRUCTURE format: a mainparams file that gives the layout")
    header_rows: int | None = option(None, "STRUCTURE format: rows above the first individual, names first")
    leading_columns: int | None = option(
        None, "STRUCTURE format: columns before the first locus, the ID included"
    )
    id_column: int | None = option(
        None, "STRUCTURE format: 1 if the first column holds IDs, 0 if there are none"
    )
    population_column: int | None = option(None, "STRUCTURE format: the column of populations, or 0 for none")
    phenotype_column: int | None = option(None, "STRUCTURE format: the column of case/control labels")
    rows_per_individual: int | None = option(None, "STRUCTURE format: 1, or the ploidy")
    ploidy: int | None = option(None, "STRUCTURE format: allele copies at a locus")
    missing_code: int | None = option(None, "STRUCTURE format: the number that marks a missing allele")
