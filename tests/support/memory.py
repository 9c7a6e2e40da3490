"""The product's own objects, built from calls[locus, copy, individual] with no file in between."""

import numpy as np

from popstrata.driver.stream import ChunkStream, Layout
from popstrata.genotypes import UNLABELLED, CallBlock, Loci, offsets, pack
from popstrata.sampler.chains import Chains
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Settings
from popstrata_kernels.counts import index_planes
from popstrata_kernels.planes import Planes


def block_of(calls):
    n_loci, n_alleles = len(calls), max(int(calls.max()) + 1, 1)
    text = np.full(n_loci, "x", object)
    alleles = np.array([f"{allele:03}" for allele in range(n_alleles)] * n_loci, object)
    return CallBlock(
        Loci(text, text, np.zeros(n_loci, np.int64), alleles, offsets([n_alleles] * n_loci)), calls
    )


def planes_of(calls):
    return pack(block_of(calls))[1]


def chunk_of(calls):
    return index_planes(planes_of(calls), len(calls))


class MemorySource:
    def __init__(self, planes, n_individuals, chromosome_start=None):
        self.planes, self.n_individuals, self.n_loci = planes, n_individuals, len(planes.ploidy)
        self.plane_start, self.allele_start = planes.plane_start, planes.allele_start
        self.chromosome_start = np.array([0, self.n_loci] if chromosome_start is None else chromosome_start)

    def read_planes(self, start, stop):
        planes, (first, end) = self.planes, self.plane_start[[start, stop]]
        return Planes(
            planes.bits[first:end],
            planes.allele[first:end],
            planes.copies[first:end],
            self.plane_start[start : stop + 1] - first,
            self.allele_start[start : stop + 1] - self.allele_start[start],
            planes.ploidy[start:stop],
        )


def source_of(calls, chromosome_start=None):
    return MemorySource(planes_of(calls), calls.shape[2], chromosome_start)


def stream_of(source, loci_a_chunk=None, horizon=lambda stop: stop, resident=True):
    """Real chunks hold at least 64 loci. Smaller ones put their boundaries within reach of brute force."""
    layout = Layout(source, source.n_individuals, horizon)
    if loci_a_chunk:
        starts = range(0, source.n_loci, loci_a_chunk)
        stops = [*starts[1:], source.n_loci]
        layout.spans = [(start, stop, horizon(stop)) for start, stop in zip(starts, stops, strict=True)]
    return ChunkStream(source, layout, 1, len(layout.spans) * resident)


def started_chains(source, labels=None, loci_a_chunk=None, resident=True, known=None, **options):
    settings = Settings(**{"seed": 1, "start": "random", **options})
    space = SetSpace(source.chromosome_start, settings.window, settings.max_set_size)
    data = stream_of(source, loci_a_chunk, lambda stop: space.horizon(stop, space.max_size), resident)
    if labels is None:
        labels = np.full(source.n_individuals, UNLABELLED, np.int8)
    chains = Chains(data, labels, settings, space, known=known)
    chains.start()
    return chains
