"""Each kernel on 1,000 individuals and 1,000 loci, on one thread: `pytest benchmarks/test_kernels.py`."""

from functools import cache

import numpy as np
import pytest

from benchmarks import workloads
from popstrata.genotypes import pack
from popstrata.relatedness import relationship_product
from popstrata.simulation import Scenario, simulate_study
from popstrata_kernels import membership
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.frequencies import Visit
from popstrata_kernels.product import lane_layout
from popstrata_kernels.search import NO_SET
from tests.support.calls import by_falling_count
from tests.support.memory import block_of, source_of, started_chains, stream_of

# The paper scenario, whose minor alleles are all rare.
STUDY = simulate_study(Scenario(), 1)
COMMON = Scenario(frequency_range=(0.1, 0.5))
CALLS = by_falling_count(np.arange(2)[:, None] < STUDY.genotypes.T[:, None])
N_LOCI, _, N_INDIVIDUALS = CALLS.shape

for_chains = pytest.mark.parametrize("n_chains", [1, 4])


@cache
def sample(n_chains=1, alleles="rare"):
    return workloads.Sample(STUDY if alleles == "rare" else simulate_study(COMMON, 1), n_chains)


@cache
def settled(n_chains, method="bayes"):
    """Chains past their burn-in, since the work depends on how many loci and signals are in play."""
    labels = STUDY.labels if method == "bayes" else None
    chains = started_chains(source_of(CALLS), labels, N_LOCI, K=2, chains=n_chains, method=method, sweeps=400)
    chains.ancestry.populations[:] = np.tile(STUDY.populations, (n_chains, 1))
    chains.model.restored()
    while not chains.schedule.finished:
        chains.sweep()
    return chains


def frequency_draw(chains):
    block, sweeps = sample().block, iter(range(10**9))
    counts, keys = count_alleles(block.chunk, chains.ancestry.masks), chains.ancestry.keys
    return lambda: chains.frequencies.draw(block, counts, Visit(keys, next(sweeps), False, 0, 0, 0))


def test_packing(benchmark):
    loci, _ = benchmark(pack, block_of(CALLS))
    assert len(loci) == N_LOCI


@for_chains
def test_counting(benchmark, n_chains):
    counts = benchmark(workloads.allele_counts(sample(n_chains)).job)
    assert counts[..., :-1].sum() == n_chains * CALLS.size


@for_chains
@pytest.mark.parametrize("method", ["paper", "bayes"], ids=["independent", "drifted"])
def test_frequency_draws(benchmark, method, n_chains):
    log_frequencies = benchmark(frequency_draw(settled(n_chains, method)))
    np.testing.assert_allclose(np.exp(log_frequencies).sum(axis=2), N_LOCI, 1e-4)


@for_chains
def test_membership_log_odds(benchmark, n_chains):
    sums = benchmark(workloads.log_odds(sample(n_chains)).job)
    assert sums[..., :n_chains].std(axis=1).all()


@for_chains
def test_membership_draw(benchmark, n_chains):
    own, chances = settled(n_chains).ancestry, settled(n_chains).disease.label_chances
    n_vectors, width = lane_layout(n_chains)
    sums = np.random.default_rng(1).normal(size=(1, n_vectors, N_INDIVIDUALS, width))
    common, statistics = np.zeros((1, n_vectors * width)), np.zeros((n_chains, 4))
    weights, populations, masks = own.weights.copy(), own.populations.copy(), own.masks.copy()

    def weigh_and_draw():
        membership.weigh_populations(0, n_chains, sums, common, own.log_sizes, weights)
        membership.draw_populations(
            0, n_chains, own.keys, 0, weights, chances, populations, masks, statistics
        )

    benchmark(weigh_and_draw)
    assert np.bitwise_count(masks).sum() == n_chains * N_INDIVIDUALS


@pytest.mark.parametrize("max_size", [2, 3])
@pytest.mark.parametrize("alleles", ["rare", "common"])
def test_set_search(benchmark, alleles, max_size):
    gains, _ = benchmark(workloads.sets_by_carriers(sample(alleles=alleles), max_size).job)
    assert (gains[:-max_size] > NO_SET).all()


@for_chains
def test_disease_update(benchmark, n_chains):
    # A real sweep gives the update weights from the genotypes alone, but the work is the same.
    disease, sweeps = settled(n_chains).disease, iter(range(1000, 10**9))
    benchmark(lambda: disease.update(next(sweeps)))
    assert (disease.label_chances > 0).all()


def test_relationship_product(benchmark):
    vectors = np.random.default_rng(1).normal(size=(N_INDIVIDUALS, 8))
    product = benchmark(relationship_product, stream_of(source_of(CALLS)), vectors)
    assert ((vectors * product).sum(axis=0) > 0).all()
