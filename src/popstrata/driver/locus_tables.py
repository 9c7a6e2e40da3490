"""Builds the tables that have a row for each locus or allele, a block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from popstrata.association import summaries
from popstrata.association.loci import Alleles
from popstrata.driver.recessive_alleles import WithUnseen
from popstrata.formats.result_tables import Columns
from popstrata.gathering import ranges
from popstrata.genotypes import Loci, offsets
from popstrata.store import Store
from popstrata_kernels.arrays import I64, Array

_LOCI_AT_ONCE = 8192


def by_population(prefix: str, values: Array) -> dict[str, Array]:
    return {f"{prefix}{k + 1}": row for k, row in enumerate(values)}


def _where(loci: Loci) -> dict[str, Array]:
    return {"locus": loci.names, "chromosome": loci.chromosomes, "position": loci.positions}


def _allele_pairs(loci: Loci, locus: I64, number: I64) -> dict[str, Array]:
    """The allele with this number at each locus, and the commonest other. A locus may lack either."""
    names, counts = np.append(loci.alleles, ""), np.diff(loci.allele_start)[locus]
    effect, other = (
        names[np.where(own < counts, loci.allele_start[locus] + own, -1)] for own in (number, number == 0)
    )
    return {"effect_allele": effect, "other_allele": other}


@dataclass(frozen=True)
class LocusTables:
    store: Store | WithUnseen

    def _blocks(self, order: I64) -> Iterator[tuple[I64, Loci]]:
        """These loci, with their places in the store."""
        # An input that was out of order can ask for any locus in any block.
        everything = self.store.read_loci(0, self.store.n_loci) if (np.diff(order) < 0).any() else None
        for start in range(0, len(order), _LOCI_AT_ONCE):
            places = order[start : start + _LOCI_AT_ONCE]
            span = everything or self.store.read_loci(places[0], places[-1] + 1)
            own = places if everything else places - places[0]
            counts = np.diff(span.allele_start)[own]
            alleles = span.alleles[ranges(span.allele_start[own], counts)]
            yield (
                places,
                Loci(span.names[own], span.chromosomes[own], span.positions[own], alleles, offsets(counts)),
            )

    def by_locus(self, values: dict[str, Array], alleles: Alleles | None = None) -> Iterator[Columns]:
        for places, loci in self._blocks(np.argsort(self.store.input_index)):
            columns = _where(loci)
            if alleles:
                number, tests = summaries.by_locus(alleles, places)
                columns |= _allele_pairs(loci, np.arange(len(loci)), number) | tests
            yield columns | {name: column[places] for name, column in values.items()}

    def frequencies(self, panel: I64, means: Callable[[I64], Columns]) -> Iterator[Columns]:
        """`means` gives columns for slots among the panel's alleles."""
        first_slot = offsets(np.diff(self.store.allele_start)[panel])
        for places, loci in self._blocks(panel[np.argsort(self.store.input_index[panel])]):
            counts = np.diff(loci.allele_start)
            own = means(ranges(first_slot[np.searchsorted(panel, places)], counts))
            yield {
                "locus": np.repeat(loci.names, counts),
                "allele": loci.alleles,
                **own,
            }

    def commonest(self, panel: I64, means: Callable[[I64], Array]) -> Iterator[Array]:
        """[locus, population]: the frequencies of each ancestry locus's first allele, if it has any."""
        starts = offsets(np.diff(self.store.allele_start)[panel])
        order = np.argsort(self.store.input_index[panel])
        for own in np.split(order, range(_LOCI_AT_ONCE, len(order), _LOCI_AT_ONCE)):
            yield np.where(np.diff(starts)[own], means(starts[own].clip(max=starts[-1] - 1)), np.nan).T

    def summary_statistics(self, alleles: Alleles, chromosomes: Array) -> Iterator[Columns]:
        """One row for each allele but the commonest, by chromosome and position, under these names."""
        for places, loci in self._blocks(np.arange(self.store.n_loci)):
            counts = (np.diff(loci.allele_start) - 1).clip(0)
            locus, number = np.repeat(np.arange(len(loci)), counts), ranges(np.ones_like(counts), counts)
            rows = alleles.row_start[places[locus]] + number * (counts[locus] > 1)
            yield {
                "chromosome": chromosomes[
                    np.searchsorted(self.store.chromosome_start, places[locus], "right") - 1
                ],
                "base_pair_location": loci.positions[locus],
                **_allele_pairs(loci, locus, number),
                "beta": alleles.tests.effects[rows, 0],
                "standard_error": alleles.tests.errors[rows, 0],
                "effect_allele_frequency": alleles.frequencies[rows, 0],
                "p_value": summaries.probabilities(alleles.tests.log_p[rows, 0]),
                "locus": loci.names[locus],
                "n": np.rint(alleles.sizes[rows]).astype(np.int64),
            }
