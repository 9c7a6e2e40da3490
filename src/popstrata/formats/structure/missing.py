"""The code for a missing allele. Zero is missing for PLINK and Stacks, and an allele for ipyrad."""

from popstrata.formats.structure.columns import NO_NUMBER, SHORTEST_FRAGMENT, allele_code
from popstrata.formats.structure.rows import Ambiguous, Row, Survey
from popstrata_kernels.arrays import I64


def infer_missing_code(
    survey: Survey, rows: list[Row], leading: int, calls: I64, rows_per_individual: int, has_distances: bool
) -> int:
    """`calls[individual, locus, copy]` holds the first loci."""
    cells = survey.tail_cells.union(*(row.cells[leading:] for row in rows))
    values = {code for code in map(allele_code, cells) if code is not None}
    alleles, negative = {v for v in values if v > 0}, sorted(v for v in values if v < 0)
    usual = -9 if -9 in values else next((v for v in negative if v != NO_NUMBER), -9)
    if 0 not in values:
        return usual
    lengths = min(alleles, default=0) >= SHORTEST_FRAGMENT
    plink, stacks = has_distances and alleles <= {1, 2}, "stacks" in survey.comments.casefold()
    if not negative and (lengths or plink or stacks):
        return 0
    mixed, zero = (calls != calls[..., :1]).any(axis=2), (calls == 0).any(axis=2)
    if alleles == {1, 2} and rows_per_individual == 1 and (calls.shape[2] == 1 or (zero & mixed).any()):
        doubt = "0, 1 and 2 may be dosages, which are read only from arrays, or alleles, or 0 may be missing"
        raise Ambiguous(survey, doubt, f"--missing-code 0 or {usual} if they are not dosages")
    ipyrad = rows[0].gap[1] > 1
    if alleles <= {1} or ipyrad or (negative and not lengths):
        return usual
    # An allele turns up in heterozygotes, and a missing call is missing whole.
    if not negative and zero.any() and mixed.sum() >= 10:
        if not (zero & mixed).any():
            return 0
        if alleles == {1, 2, 3} and (zero & mixed).sum() > mixed.sum() / 5:
            return usual
    raise Ambiguous(survey, "0 may be an allele or mark a missing one", f"--missing-code 0 or {usual}")
