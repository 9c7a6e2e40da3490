"""Genotypes drawn behind ambiguous calls, and the way from a sheet of recessive alleles to them."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binom

from popstrata import store as stores
from popstrata.chunks import to_mask
from popstrata.driver.recessive_alleles import WithUnseen, find_hidden, recessive_names
from popstrata.errors import InputError
from popstrata.formats.recessives import read_recessives
from popstrata.formats.source import plain_samples
from popstrata.genotypes import CallBlock, Loci, offsets, pack
from popstrata.sampler.recessives import Recessives
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.completion import DOSAGE_ONLY, NONE
from popstrata_kernels.counts import count_alleles
from popstrata_kernels.frequencies import Visit
from tests.reference.recessives import genotypes_behind, reported_log_likelihood
from tests.sampler.test_exactness import written
from tests.support.memory import stream_of

# Each locus, the allele that the user names, and its number.
LOCI = [
    ("00    00    01    11    22    0.    ..", "2", 2),
    ("00    00    00    11    11    0     01", "0", 0),
    ("00    00    00    00    00    00    ..", "null", 1),
    ("00    01    11    02    12    00    0.", "", NONE),
    ("0000  0011  0122  1111  012.  00    ....", "null", 3),
    ("00001 00112 11111 22222 0000. 0120  012", "2.0", 2),
    ("0001  0112  1111  0123  001.  00    0000", "*", DOSAGE_ONLY),
    ("..    ..    ..    ..    ..    ..    ..", "null", NONE),
    ("0     0     1     1     0     .     0", "null", 2),
    ("0001  0112  1111  0000  001.  00    0000", None, NONE),
]
COPIES = 10  # of each individual, to fill more than a word
CALLS = np.tile(written(*(text for text, _, _ in LOCI)), COPIES)
N = CALLS.shape[2]


@pytest.fixture
def store(tmp_path):
    """The input lists the loci from last to first."""
    names, count = np.array([f"L{i}" for i in range(len(LOCI))], object), len(LOCI)
    alleles, chromosomes = np.array(list("0123") * count, object), np.full(count, "1", object)
    loci = Loci(names[::-1], chromosomes, np.arange(count, 0, -1), alleles, offsets([4] * count))
    samples = plain_samples([str(n) for n in range(N)])
    stores.write(tmp_path / "store.h5", samples, [pack(CallBlock(loci, CALLS[::-1]))], "", 1 << 20)
    with stores.Store(tmp_path / "store.h5") as opened:
        yield opened


def hidden_in(store):
    return find_hidden(recessive_names([name for _, name, _ in LOCI][::-1], len(LOCI)), store)


def test_named_alleles_are_found_and_unseen_ones_added(store):
    hidden = hidden_in(store)
    assert hidden.numbers.tolist() == [number for *_, number in LOCI]
    source = WithUnseen(store, hidden.unseen, hidden.names)
    assert source.read_loci(1, 5).alleles.tolist() == [*"010", "null", *"012012", "null"]
    with pytest.raises(InputError, match="each of the 10 loci"):
        recessive_names(["0"], len(LOCI))


def test_genotypes_are_drawn_from_their_conditional(store):
    rng, hidden, n_chains, n_sweeps = np.random.default_rng(1), hidden_in(store), 2, 60
    source = WithUnseen(store, hidden.unseen, hidden.names)
    source.n_individuals = N
    data, starts = stream_of(source, 4, lambda stop: min(stop + 2, len(LOCI))), source.allele_start
    memberships = np.tile(rng.dirichlet([0.7] * 3, (n_chains, N // COPIES)).swapaxes(1, 2), COPIES)
    frequencies = np.dstack([rng.dirichlet([2] * n, (n_chains, 3)) for n in np.diff(starts) if n])
    chances = memberships.swapaxes(1, 2) @ frequencies
    recessives, seen, blocks = Recessives(data, hidden.numbers), Counter(), []
    data.each_chunk(lambda block, _: blocks.append(block))

    def given(chain, locus, n):
        call = CALLS[locus, :, n]
        return call[call >= 0].tolist(), hidden.numbers[locus], chances[chain, n, slice(*starts[locus:][:2])]

    for sweep in range(n_sweeps):
        drawn = {}
        for block in blocks:
            visit = Visit(np.arange(n_chains, dtype=np.uint64), sweep, False, block.number, 0, 0)
            own = frequencies[..., block.first_allele : starts[block.stop]].astype(np.float32)
            for chain, chunk in enumerate(recessives.complete(block, visit, memberships.astype("f"), own)):
                slots = unpack_calls(chunk, N)
                counts = count_alleles(chunk, to_mask(np.ones((1, 1, N), bool)))[0, 0, :-1]
                assert (counts == np.bincount(slots.ravel(), minlength=len(counts) + 1)[:-1]).all()
                for locus, calls in enumerate(slots.swapaxes(1, 2).tolist()):
                    first = chunk.allele_start[locus]
                    for n, call in enumerate(calls):
                        genotype = tuple(sorted(slot - first for slot in call if slot < len(counts)))
                        drawn[chain, block.start + locus, n] = genotype
        seen.update((chain, locus, n % (N // COPIES), own) for (chain, locus, n), own in drawn.items())

    expected, ploidy = np.zeros(n_chains), store.read_planes(0, len(LOCI)).ploidy
    for (chain, locus, n), genotype in drawn.items():
        call, *rest = given(chain, locus, n)
        expected[chain] += reported_log_likelihood(call, genotype, *rest, ploidy[locus])
    assert recessives.log_likelihood == pytest.approx(expected, rel=1e-6)
    for place in np.ndindex(n_chains, len(LOCI), N // COPIES):
        for genotype, chance in genotypes_behind(*given(*place)).items():
            low, high = binom.interval(1 - 1e-6, n_sweeps * COPIES, chance)
            assert low <= seen.pop((*place, genotype), 0) <= high
    assert not seen


@pytest.mark.parametrize(
    "text",
    [
        "locus\tallele\nb\t0\nc\t*\n",
        '\ufeffNulls of 2019;\r\nAllele;Locus;note\r\n0;"b";x\r\n*;c;\r\nNA;a;\r\n1;gone;\r\n',
        "b 0\nc *\nb 0\n",
    ],
)
def test_the_sheet_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "sheet").write_text(text, newline="")
    assert read_recessives(tmp_path / "sheet", ["a", "b", "c"]) == ["", "0", "*"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("locus,allele\nx,0\n", "names no locus"),
        ("locus,allele\na,0\na,1\n", "two values for a"),
        ("locus,allele\na,NA\n", "gives no locus an allele"),
        ("a,0,1\nb,0,1\n", "one column of alleles"),
    ],
)
def test_a_bad_sheet_is_refused(tmp_path, text, message):
    (tmp_path / "sheet").write_text(text)
    with pytest.raises(InputError, match=message):
        read_recessives(tmp_path / "sheet", ["a", "b"])
