from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import popstrata
from popstrata import store
from popstrata.errors import InputError
from popstrata.formats.source import plain_samples
from popstrata.genotypes import CallBlock, Loci, offsets, pack
from popstrata.store import Store
from tests.formats.helpers import unpack

N, L = 70, 40
RNG = np.random.default_rng(1)
COUNTS = RNG.integers(1, 6, L)
CALLS = np.stack([RNG.integers(-(i % 3 == 0), count, (2, N)) for i, count in enumerate(COUNTS)]).astype(
    np.int8
)
NAMES = np.array([f"locus é{i}" for i in range(L)], object)
CHROMOSOMES = RNG.choice(np.array(["10", "2", "X"], object), L)
POSITIONS = RNG.integers(0, 9, L) * 2**31


def packed(index):
    alleles = np.array([f"{i}.{a}" for i in index for a in range(COUNTS[i])], object)
    loci = Loci(NAMES[index], CHROMOSOMES[index], POSITIONS[index], alleles, offsets(COUNTS[index]))
    return pack(CallBlock(loci, CALLS[index]))


def written(path, n_blocks=3, block_bytes=1000):
    blocks = map(packed, np.array_split(np.arange(L), n_blocks))
    store.write(path, plain_samples([f"s{i}" for i in range(N)]), blocks, "in words", block_bytes)
    return path


@pytest.fixture
def path(tmp_path):
    return written(tmp_path / "store.h5")


def test_loci_are_grouped_by_first_appearance_and_sorted_stably(path):
    seen = list(dict.fromkeys(CHROMOSOMES))
    order = sorted(range(L), key=lambda i: (seen.index(CHROMOSOMES[i]), POSITIONS[i]))
    with Store(path) as opened:
        assert opened.input_index.tolist() == order
        assert np.diff(opened.chromosome_start).tolist() == [sum(name == CHROMOSOMES) for name in seen]
        assert (opened.n_loci, opened.description, len(opened.samples)) == (L, "in words", N)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("start", "stop"), [(0, L), (0, 1), (7, 31), (L - 1, L)])
def test_any_range_reads_as_if_packed_alone(path, start, stop):
    with Store(path) as opened:
        loci, planes = packed(opened.input_index[start:stop])
        read_loci, read_planes = opened.read_loci(start, stop), opened.read_planes(start, stop)
    for ours, theirs in zip(
        [*vars(read_loci).values(), *read_planes], [*vars(loci).values(), *planes], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert all(array.flags.c_contiguous and array.flags.writeable for array in read_planes)


def test_threads_read_at_once(path):
    with Store(path) as opened, ThreadPoolExecutor(3) as pool:
        bits = list(pool.map(lambda i: opened.read_planes(i, i + 1).bits, range(L)))
        np.testing.assert_array_equal(np.concatenate(bits), opened.read_planes(0, L).bits)
        assert opened.read_planes(5, 5).bits.shape == (0, 2)


def test_a_store_without_planes(tmp_path):
    one = np.array(["x"], object)
    block = CallBlock(Loci(one, one, np.zeros(1, np.int64), one, offsets([1])), np.zeros((1, 2, 1), np.int8))
    store.write(tmp_path / "s.h5", plain_samples(["a"]), [pack(block)], "", 1000)
    with Store(tmp_path / "s.h5") as opened:
        assert unpack(opened.read_loci(0, 1), opened.read_planes(0, 1), 1) == [[("x", "x")]]


def test_digests_do_not_depend_on_blocks(path, tmp_path):
    with Store(path) as one, Store(written(tmp_path / "other.h5", L, 1 << 20)) as other:
        assert one.digests == other.digests
        assert set(one.digests) == {"samples", "loci", "genotypes", "labels"}
        assert other.changed_parts(one.digests) == []


@pytest.mark.parametrize("name", ["samples/ids", "loci/positions", "genotypes/bits", "labels/status"])
def test_a_change_is_found_in_the_content(path, name):
    with h5py.File(path, "r+") as file:
        file[name][1] ^= 1
    with Store(path) as opened:
        assert opened.changed_parts(opened.digests) == [name.split("/")[0]]


def test_damage_to_a_type_is_found_although_the_content_is_the_same(path):
    little, big = (bytes([0x10, flags, 0, 0, 2, 0, 0, 0, 0, 0, 16, 0]) for flags in (8, 9))  # int16
    assert little in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(little, big))
    with pytest.raises(InputError, match="damaged"), Store(path) as opened:
        opened.check_whole()


def test_a_damaged_store_is_refused_by_a_first_run_and_by_assigning(path, tmp_path):
    options = {"K": 1, "sweeps": 4, "chains": 1, "no_labels": True, "no_report": True, "quiet": True}
    popstrata.run(path, out=tmp_path / "run", **options)
    with h5py.File(path, "r+") as file:
        file["genotypes/bits"][1] ^= 1
    with pytest.raises(InputError, match=r"The genotypes in .* are damaged"):
        popstrata.run(path, out=tmp_path / "run", overwrite=True, **options)
    with pytest.raises(InputError, match=r"The genotypes in .* are damaged"):
        popstrata.assign(tmp_path / "run", path, quiet=True)
    assert len(popstrata.load(tmp_path / "run").membership) == N


def test_newer_foreign_cut_and_absent_files_are_refused(path):
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = store.VERSION + 1
    with pytest.raises(InputError, match="Upgrade popstrata"):
        Store(path)
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="not a popstrata store"):
        Store(path)
    path.write_bytes(whole[:-100])
    with pytest.raises(InputError, match="cut short"):
        Store(path)
    path.unlink()
    with pytest.raises(InputError, match="No such file"):
        Store(path)
