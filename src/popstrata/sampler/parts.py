"""What the sampler asks of its parts, and the state that they share."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from popstrata.chunks import Block, to_mask
from popstrata.settings import Settings
from popstrata_kernels.arrays import F32, F64, I16, I32, I64, U64, Array
from popstrata_kernels.frequencies import Visit
from popstrata_kernels.recording import list_signals


def chain_keys(settings: Settings) -> U64:
    return np.random.SeedSequence(settings.seed).generate_state(settings.chains, np.uint64).astype(np.uint64)


def over_chunks(values: F64) -> F64:
    """The sum of [chunk, chain, ...], in order. NumPy's own would add a single chain's values in pairs."""
    total: F64 = values[0].copy() if len(values) == 1 else values.cumsum(axis=0)[-1]
    return total


def named_signals(signals: I32, gains: F64) -> dict[str, Array]:
    """As traces, from [chain, slot, ...]."""
    counts, rows, own_gains = list_signals(signals, gains)
    return {"signals": counts, "signal_rows": rows, "signal_gains": own_gains}


@dataclass(frozen=True)
class Ancestry:
    """The memberships of all chains."""

    keys: U64  # [chain]
    populations: I16  # [chain, individual]
    masks: U64  # [chain, population, word]
    log_sizes: F32  # [chain, population]
    weights: F32  # [chain, population, individual] P(population | genotypes), then given the label too
    uncertainty: F64  # [1] see AncestryModel.uncertainty; it is set before each adaptation
    chains_in_run: int  # more than there are here, if these are a group of them

    @classmethod
    def of(cls, settings: Settings, n_individuals: int, group: slice = slice(None)) -> Self:
        """With everyone in the first population."""
        keys = chain_keys(settings)[group]
        shape = (len(keys), settings.K, n_individuals)
        return cls(
            keys=keys,
            chains_in_run=settings.chains,
            populations=np.zeros((len(keys), n_individuals), np.int16),
            masks=to_mask(np.broadcast_to(np.arange(settings.K)[:, None] == 0, shape)),
            log_sizes=np.full(shape[:2], -math.log(settings.K), np.float32),
            weights=np.zeros(shape, np.float32),
            uncertainty=np.ones(1),
        )


class Part:
    """A piece of the model, for all chains at once. Its arrays are changed in place, never replaced."""

    def __init__(self) -> None:
        self.state: dict[str, Array] = {}
        """All that the next sweep needs."""
        self.sums: dict[str, Array] = {}
        """Totals over kept sweeps."""
        self.by_population: list[Array] = []
        """Those of the state's arrays whose second axis is the population."""

    def adapt(self, may_disturb: bool) -> None:
        """Learn from the chains during burn-in. Only if there is time to recover may the state be changed."""

    def observe(self) -> dict[str, Array]:
        """The values to add to the traces on a kept sweep."""
        return {}

    def restored(self) -> None:
        """Rebuild whatever follows from the state, which has just been loaded."""

    def relabel(self, chain: int, order: I64) -> None:
        """Give the number k to what was population order[k]."""
        for array in self.by_population:
            array[chain, : len(order)] = array[chain, order]


class FrequencyPrior(Part):
    varies = True
    """Whether sweeps have to read the genotypes for it."""
    log_likelihood: F64  # [chain]

    def draw(self, block: Block, counts: Array, visit: Visit) -> F32:
        """Log frequencies [chain, population, allele] of a chunk."""
        raise NotImplementedError

    def finish(self, sweep: int, forming: bool, log_odds: F64, common: F64) -> None:
        """Called once every chunk has been drawn, with sums to which more log-odds may be added."""

    def restart(self, chains: list[int]) -> None:
        """Forget what these chains have learned."""

    def expect(self, chain: int, frequencies: F32) -> None:
        """Hear that a chain starts with its populations formed, and with these [population, allele]."""

    def join_loci(self, sets: list[list[int]]) -> None:
        """Hear which sets of loci are strong signals."""

    def ignore_loci(self, loci: list[int]) -> None:
        """From now on take no ancestry from these loci, if the prior can leave any out."""

    def undrawn(self, freedom: I64, kept: int) -> F64:
        """How many free frequencies ln L took at their means, in each chain or in all alike."""
        return np.zeros(1)

    def means(self, alleles: I64, kept: int) -> Array:
        """Posterior mean frequencies [chain, population, allele]."""
        raise NotImplementedError


class DiseaseModel(Part):
    """By itself, the model of a run without labels."""

    def __init__(self, ancestry: Ancestry) -> None:
        super().__init__()
        self.ancestry = ancestry
        self.label_chances: F32 = np.ones_like(ancestry.weights)
        """P(own label | population) as [chain, population, individual]."""

    def begin(self) -> float:
        """Start a sweep, and return the relative cost of `visit`, or 0 if no chunk is needed."""
        return 0.0

    def consult(self) -> None:
        """Fit the offset, and find loci to try."""

    def strong_sets(self) -> list[list[int]]:
        """Sets, with no locus in common, whose carriers the chains take to be at very high risk."""
        return []

    def visit(self, block: Block) -> None:
        """See a chunk."""

    def update(self, sweep: int) -> None:
        """Update the model and label_chances, once the genotype weights are known."""
