"""The hot kernels on one chunk of diploid SNPs, each with a count of the work that its method needs.

An operation is one step on 32 bits: an addition, a multiply-add, a choice, a shift, a popcount or a look-up.
Loads, stores, indexing and work outside the inner loops are not counted.
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from popstrata.association.doses import batches, doses_of
from popstrata.association.null import NullModel
from popstrata.association.pair_scan import PairScan, Strata
from popstrata.association.scores import LocusTester, calibration
from popstrata.blocks import packed, snp_block
from popstrata.chunks import Block, copies_of, to_mask
from popstrata.genotypes import CASE, CONTROL, Loci, offsets
from popstrata.sampler.set_scans import SetScanner
from popstrata.sampler.sets import SetSpace
from popstrata.simulation import Study
from popstrata_kernels import admixture, kinship, repacking
from popstrata_kernels.best_frequencies import refit_frequencies, weights_of
from popstrata_kernels.copies import TILE, by_tile
from popstrata_kernels.counts import count_alleles, index_planes
from popstrata_kernels.entropy import tabulate_costs
from popstrata_kernels.frequencies import Visit, draw_independent
from popstrata_kernels.membership import add_log_odds
from popstrata_kernels.origins import draw_origins
from popstrata_kernels.pair_counts import COLUMNS
from popstrata_kernels.product import lane_layout
from popstrata_kernels.search import best_sets
from tests.support.memory import MemorySource

WINDOW, COMPONENTS = 10, 10


class Work(NamedTuple):
    job: Callable[[], Any]
    units: float
    unit: str
    bytes: int  # read or written at least once
    operations: float
    counted: str


class Sample:
    """A study as one chunk, with every chain at the true populations."""

    def __init__(self, study: Study, n_chains: int) -> None:
        self.dosages, self.labels = np.ascontiguousarray(study.genotypes.T, np.int8), study.labels
        (self.L, self.N), self.K = self.dosages.shape, int(study.populations.max()) + 1
        text, alleles = np.full(self.L, "x", object), np.array(["A", "B"] * self.L, object)
        loci = Loci(text, text, np.zeros(self.L, np.int64), alleles, offsets([2] * self.L))
        self.bed = snp_block(loci, self.dosages)
        planes = packed(self.bed).planes
        self.source, self.chunk = MemorySource(planes, self.N), index_planes(planes, self.L)
        self.block = Block(0, 0, self.L, 0, planes, self.chunk, {})
        self.populations, self.members = study.populations, study.populations == np.arange(self.K)[:, None]
        self.masks = to_mask(np.tile(self.members, (n_chains, 1, 1)))
        self.keys, self.counts = np.arange(n_chains, dtype=np.uint64), count_alleles(self.chunk, self.masks)
        shares = (self.counts[..., :-1] + 1) / (2 * self.members.sum(axis=1, keepdims=True) + 2)
        self.frequencies = shares.astype(np.float32)
        self.proportions = (0.7 * self.members + 0.3 / self.K).astype(np.float32)


def bed_import(sample: Sample) -> Work:
    codes, bits = sample.bed.codes, np.zeros_like(sample.chunk.bits)
    ties, used, copies = np.zeros(sample.L, bool), np.zeros((sample.L, 3), bool), np.zeros((sample.L, 2), int)
    job = partial(repacking.pack_codes, codes, sample.N, ties, bits, used, copies)
    counted = "For 32 genotypes: 2 to part their bits, 9 to count them and 9 to make three planes"
    size = sample.dosages.size
    return Work(job, size, "genotypes", codes.nbytes + bits.nbytes, 20 * size / 32, counted)


def allele_counts(sample: Sample) -> Work:
    bits, n_masks = sample.chunk.bits, len(sample.masks) * (sample.K - 1)
    job = partial(count_alleles, sample.chunk, sample.masks)
    counted = "AND, popcount and add, for 32 bits of a plane and each of K − 1 populations"
    size, moved = sample.dosages.size * len(sample.masks), bits.nbytes + sample.counts.nbytes
    return Work(job, size, "genotypes", moved, 3 * n_masks * len(bits) * sample.N / 32, counted)


def log_odds(sample: Sample) -> Work:
    """The job returns the sums, which grow with each call."""
    chunk, logs, n_lanes = sample.chunk, np.log(sample.frequencies), len(sample.masks) * (sample.K - 1)
    n_vectors, width = lane_layout(n_lanes)
    sums, common = np.zeros((n_vectors, sample.N, width)), np.zeros(n_vectors * width)

    def job() -> Any:
        add_log_odds(chunk, logs, sums, common)
        return sums

    at_once = 8 if width == 8 else 4
    operations = n_lanes * (2 * chunk.n_tiled * sample.N / at_once + len(chunk.entries))
    moved = chunk.tiles.nbytes + chunk.entries.nbytes + logs.nbytes + sums.nbytes
    counted = f"A look-up and an add for {at_once} bits, or an add for a listed bit, for K − 1 populations"
    return Work(job, sample.dosages.size * len(sample.masks), "genotypes", moved, operations, counted)


def frequency_draws(sample: Sample) -> Work:
    visit, like = Visit(sample.keys, 0, False, 0, 0, 0), sample.frequencies
    job = partial(
        draw_independent, sample.chunk, sample.counts, visit, 1.0, np.zeros(like.shape), np.zeros(len(like))
    )
    counted = "22 for two uniforms, 23 for a normal, 19 for a gamma draw and 21 for the log of its share"
    return Work(job, like.size, "draws", sample.counts.nbytes + like.nbytes, 85 * like.size, counted)


def _admixture_pass(sample: Sample, job: Callable[..., Any], totals: Any, each: int, counted: str) -> Work:
    copies, frequencies = copies_of(sample.block, sample.N), sample.frequencies
    tiles = by_tile(np.tile(sample.proportions, (len(frequencies), 1, 1)))
    size, moved = sample.dosages.size * len(frequencies), copies.bits.nbytes + frequencies.nbytes
    return Work(
        partial(job, copies, tiles, frequencies, totals), size, "genotypes", moved, each * size, counted
    )


def _totals(sample: Sample, *rows: int, kind: Any = float) -> Any:
    return np.zeros((len(sample.masks), *rows, sample.N + -sample.N % (2 * TILE)), kind)


def origins(sample: Sample) -> Work:
    def job(copies: Any, *rest: Any) -> Any:
        return draw_origins(copies, sample.keys, 0, 0, *rest)

    counted = "K for the frequency, 8 for a random word, 19 to set up two copies and 10 for each of K − 1"
    return _admixture_pass(sample, job, _totals(sample, sample.K, kind=np.int32), 11 * sample.K + 17, counted)


def slopes(sample: Sample) -> Work:
    def job(copies: Any, tiles: Any, frequencies: Any, totals: Any) -> None:
        admixture.add_derivatives(copies, tiles, frequencies, False, totals)

    counted = "K for the frequency, 12 for its slope and K − 1 to share that out"
    return _admixture_pass(sample, job, _totals(sample, sample.K), 2 * sample.K + 11, counted)


def likelihoods(sample: Sample) -> Work:
    counted = "K for the frequency and 10 for the running product"
    return _admixture_pass(sample, admixture.add_log_likelihoods, _totals(sample), sample.K + 10, counted)


def point_frequencies(sample: Sample) -> Work:
    """One Newton step at each locus."""
    chunk, copies, K = sample.chunk, copies_of(sample.block, sample.N), sample.K
    given = copies, chunk.locus, chunk.allele_start, weights_of(sample.proportions)
    size, moved = sample.dosages.size, copies.bits.nbytes + sample.frequencies[0].nbytes
    return Work(
        lambda: refit_frequencies(*given, sample.frequencies[0].copy(), 1, 0.5),
        *(size, "genotypes", moved, size * (2 * K + 15 + math.comb(K + 1, 2))),
        "K for the frequency, 15 for two derivatives, and K + K(K + 1) / 2 to share them out",
    )


def sets_by_carriers(sample: Sample, max_size: int = 3) -> Work:
    """In the first population. The count is for triples."""
    space, own, labels = SetSpace(np.array([0, sample.L]), WINDOW, max_size), sample.members[0], sample.labels
    region, costs = space.region(sample.block, sample.N), tabulate_costs(labels == CASE, labels == CONTROL)
    masks = [to_mask(own & (labels == label)) for label in (CASE, CONTROL)]
    job = partial(best_sets, region, costs, *masks, np.arange(sample.L), max_size, 1)
    lesser = ~region.classes.bits[region.classes.start[:-1]] & to_mask(own)
    visits = 2 * np.bitwise_count(lesser).sum()
    visits += sum(np.bitwise_count(lesser[gap:] & lesser[:-gap]).sum() for gap in range(1, WINDOW + 1))
    operations = 2 * int(visits) * WINDOW * len(region.classes.bits) / sample.L
    counted = "A choice and an add, for each carrier of a set's first loci and each class that may follow"
    moved = region.rows.nbytes + region.classes.bits.nbytes
    return Work(job, space.counts[-1], "sets", moved, operations, counted)


def sets_by_popcounts(sample: Sample) -> Work:
    """In all populations at once."""
    space, genome = SetSpace(np.array([0, sample.L]), WINDOW, 3), SimpleNamespace(n_individuals=sample.N)
    genome.n_loci = 10**6  # small studies never take this search
    job = partial(SetScanner(genome, space, sample.labels, list(sample.members), 3).best, sample.block)
    operations = space.counts[3] * (28 * sample.N / 32 + 27 * 40 * sample.K)
    counted = "28 to count a triple in 32 individuals, and 40 to score each of 27 cells in each population"
    return Work(job, space.counts[3] * sample.K, "sets", sample.chunk.bits.nbytes, operations, counted)


def locus_tests(sample: Sample) -> Work:
    """From planes to p-values, with memberships and components as covariates."""
    everyone, weights, K = np.arange(sample.N), sample.proportions.astype(float), sample.K
    cases = (sample.labels == CASE).astype(float)
    design = np.vstack([weights, np.random.default_rng(1).normal(size=(COMPONENTS, sample.N))])
    null = NullModel(
        everyone, cases, np.full(sample.N, np.log(cases.mean() / (1 - cases.mean()))), design, []
    )
    tester = LocusTester(null, weights, calibration(weights, null))

    def job() -> None:
        for span in batches(0, sample.L, sample.N):
            doses = doses_of(sample.source.read_planes(*span), everyone, weights)
            tester.test(doses.values, doses.called)

    size, each = sample.dosages.size, 5 + 2 * K + K * (1 + len(design)) + math.comb(K + 1, 2)
    counted = (
        "4 + 2K for a dose, K for the score and each covariate, 1 + K(K + 1) / 2 for variances; no tails"
    )
    return Work(job, size, "genotypes", sample.chunk.bits.nbytes, each * size, counted)


def pairs(sample: Sample) -> Work:
    """One whole tile, of a scan in which tiles are as large as the chunk allows."""
    strata = Strata(sample.labels, sample.populations.astype(np.int64))
    scan = PairScan(sample.source.read_planes, sample.L, strata, 1e-5, 1000)
    scan.side = sample.L // 2
    firsts, seconds = scan.spans(1)
    columns = strata.columns(sample.source.read_planes(firsts.start, firsts.stop))
    counting = 5 * int(np.bitwise_count(columns).sum()) * COLUMNS * len(seconds) / 32
    operations = counting + 190 * sample.K * scan.n_pairs(1)
    counted = "5 to add a carrier to 32 counts, and 190 to screen each population's table"
    return Work(
        partial(scan.scan, 1), scan.n_pairs(1), "pairs", sample.chunk.bits.nbytes, operations, counted
    )


def kinships(sample: Sample) -> Work:
    """All pairs of individuals in one block of loci, which rules out nearly all who are unrelated."""
    dosages = np.resize(sample.dosages, (kinship.BLOCK_LOCI, sample.N)).T.copy()
    bits = np.hstack([to_mask((dosages == 0) | (dosages == 2)), to_mask(dosages > 0)])[None]
    span, test = np.array([0, sample.N]), kinship.Test(False, 1 / 3, 0.25, 20.0, 0.044)
    found = np.zeros((sample.N, 32), np.int32), np.zeros((sample.N, 32), np.float32)
    job, n_pairs = partial(kinship.find_closest, bits, span, span, test, *found), math.comb(sample.N, 2)
    counted = "6 of logic, 2 popcounts and 2 adds, for 32 of a pair's 1,024 loci"
    return Work(job, n_pairs, "pairs", bits.nbytes, 10 * n_pairs * kinship.BLOCK_LOCI / 32, counted)


WORKLOADS: dict[str, Callable[[Sample], Work]] = {
    "Bed import": bed_import,
    "Allele counts": allele_counts,
    "Membership log-odds": log_odds,
    "Frequency draws": frequency_draws,
    "Admixture: origins": origins,
    "Admixture: slopes": slopes,
    "Admixture: likelihood": likelihoods,
    "Point fit: frequencies": point_frequencies,
    "Set search by carriers": sets_by_carriers,
    "Set search by popcounts": sets_by_popcounts,
    "Locus tests": locus_tests,
    "Pairs": pairs,
    "Kinship": kinships,
}
