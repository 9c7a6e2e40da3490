"""Causal sets and their risk tables. A table has one axis a locus, indexed by the count of minor alleles."""

import functools
import math

import numpy as np

from popstrata.errors import InputError
from popstrata.simulation.scenario import Scenario
from popstrata_kernels.arrays import F64, I8

PLACEMENT_ATTEMPTS = 10_000


def hardy_weinberg(frequencies: F64) -> F64:
    """[..., genotype]: the probabilities of 0, 1 and 2 minor alleles."""
    return np.stack([(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2], axis=-1)


def cell_probabilities(frequencies: F64) -> F64:
    """The share of a population in each cell of a set, from the frequencies at its loci."""
    return functools.reduce(np.multiply.outer, hardy_weinberg(frequencies), np.ones(()))


def draw_sets(scenario: Scenario, rng: np.random.Generator) -> tuple[tuple[int, ...], ...]:
    """One set for each population. Unless the set is shared, no two have a locus in common."""
    sizes = np.array(scenario.set_sizes)
    log_weights = sizes * math.log(scenario.expected_set_size) - [math.lgamma(size + 1) for size in sizes]
    weights = np.exp(log_weights - log_weights.max())
    sets: list[tuple[int, ...]] = []
    for size in rng.choice(sizes, scenario.distinct_sets, p=weights / weights.sum()):
        sets.append(_place(scenario, size, {locus for loci in sets for locus in loci}, rng) if size else ())
    return tuple(sets) * (scenario.populations // scenario.distinct_sets)


def _place(scenario: Scenario, size: int, taken: set[int], rng: np.random.Generator) -> tuple[int, ...]:
    largest_gap = min(scenario.window, scenario.loci)
    for _ in range(PLACEMENT_ATTEMPTS):
        steps = np.cumsum([0, *rng.integers(1, largest_gap + 1, size - 1)])
        if steps[-1] < scenario.loci:
            loci = tuple((rng.integers(scenario.loci - steps[-1]) + steps).tolist())
            if taken.isdisjoint(loci):
                return loci
    raise InputError(
        f"--loci is {scenario.loci}, which leaves no room for a causal set of {size}. Give more."
    )


def draw_risks(scenario: Scenario, set_frequencies: list[F64], rng: np.random.Generator) -> tuple[F64, ...]:
    """Each population's risk table, given its frequencies at the loci of its set."""
    if scenario.risk_pattern == "epistasis":
        return tuple(_epistatic_risks(pair, scenario.epistasis_contrast) for pair in set_frequencies)
    tables = []
    for frequencies in set_frequencies[: scenario.distinct_sets]:
        low, high = rng.uniform(*scenario.low_risk), rng.uniform(*scenario.high_risk)
        table = np.full((3,) * len(frequencies), low)
        if table.ndim:
            table[(slice(1, None),) * table.ndim] = high
        tables.append(table)
    return tuple(tables) * (scenario.populations // scenario.distinct_sets)


def _epistatic_risks(frequencies: F64, contrast: float) -> F64:
    """Risk is high when exactly one locus is heterozygous, and spans `contrast` around one half.

    Each factor of the product has mean zero, so averaging over either locus leaves a constant.
    """
    first, second = np.array([0, 1, 0]) - hardy_weinberg(frequencies)[:, 1:2]
    product = -np.outer(first, second)
    table: F64 = 0.5 + contrast * ((product - product.min()) / np.ptp(product) - 0.5)
    return table


def label_weights(frequencies: F64, risks: F64, label: int) -> F64:
    """P(cell | label) / P(cell): how sampling by label enriches each cell."""
    chance = risks if label else 1 - risks
    return np.asarray(chance / np.sum(chance * cell_probabilities(frequencies)))


def draw_cells(frequencies: F64, risks: F64, label: int, count: int, rng: np.random.Generator) -> I8:
    """[locus of the set, individual]: genotypes drawn from their distribution given the label."""
    posterior = cell_probabilities(frequencies) * label_weights(frequencies, risks, label)
    cells = rng.choice(posterior.size, count, p=posterior.ravel())
    return np.array(np.unravel_index(cells, risks.shape), np.int8)


def draw_own_cells(frequencies: F64, risks: F64, label: int, rng: np.random.Generator) -> I8:
    """As `draw_cells`, for individuals who each have their own frequencies[individual, locus of the set]."""
    cells = np.empty(len(frequencies), np.int64)
    for individual, own in enumerate(frequencies):
        posterior = np.cumsum(cell_probabilities(own) * (risks if label else 1 - risks))
        cells[individual] = np.searchsorted(posterior, rng.random() * posterior[-1])
    return np.array(np.unravel_index(cells, risks.shape), np.int8)


def look_up(table: F64, frequencies: F64, genotypes: I8) -> F64:
    """Each individual's entry for genotypes[locus of the set, individual], averaged over missing calls."""
    for axis, probabilities in enumerate(hardy_weinberg(frequencies)):
        # The mean goes last, where a missing call's -1 finds it.
        mean = np.average(table, axis, probabilities, keepdims=True)
        table = np.concatenate([table, mean], axis)
    return np.broadcast_to(table[tuple(genotypes)], genotypes.shape[1])
