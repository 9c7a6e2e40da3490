import logging
import tracemalloc

import numpy as np
import pytest

from popstrata.errors import InputError
from popstrata.formats import ReadOptions
from popstrata.importing import input_files, is_store, write_store
from popstrata.store import Store
from tests.formats.helpers import Imported

DOSAGES = np.random.default_rng(1).integers(0, 3, (10, 30))


def test_labels_are_replaced_and_progress_is_told(tmp_path, caplog):
    caplog.set_level(logging.INFO, "popstrata")
    labels, seen, out = np.arange(10, dtype=np.int8) % 2, [], tmp_path / "s.h5"
    write_store(
        DOSAGES,
        out,
        ReadOptions(),
        block_bytes=1,
        labels_for=lambda _: labels,
        progress=lambda *p: seen.append(p),
    )
    assert seen == [(done, 30) for done in range(1, 31)]
    assert "5 cases, 5 controls" in caplog.text
    assert is_store(out)
    assert input_files([out]) == [out]
    with Store(out) as store:
        np.testing.assert_array_equal(store.samples.labels, labels)


def test_bad_labels_fail_before_genotypes_are_read(tmp_path):
    def refuse(samples):
        raise InputError(f"{len(samples)} samples")

    with pytest.raises(InputError, match="10 samples"):
        write_store(DOSAGES + 0.5, tmp_path / "s.h5", ReadOptions(), block_bytes=1, labels_for=refuse)


def test_an_error_keeps_the_earlier_store_and_leaves_nothing(tmp_path):
    Imported(DOSAGES, tmp_path)
    before = (tmp_path / "store.h5").read_bytes()
    with pytest.raises(InputError):
        Imported(np.column_stack([DOSAGES, np.full(10, 7)]), tmp_path, block_bytes=1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("shape", [(2000, 4000), (1000, 1000, 2)])
def test_memory_stays_near_the_budget(tmp_path, shape):
    np.save(tmp_path / "g.npy", np.random.default_rng(1).integers(0, 3, shape, np.int8))
    arguments = [tmp_path / "g.npy"], tmp_path / "s.h5", ReadOptions()
    write_store(*arguments, block_bytes=1 << 21)  # loads the kernels
    tracemalloc.start()
    write_store(*arguments, block_bytes=1 << 21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * (1 << 21)


def test_input_files(tmp_path):
    files = [tmp_path / f"a.v1.{suffix}" for suffix in ("bed", "bim", "fam")]
    for file in files:
        file.touch()
    assert input_files([tmp_path / "a.v1"]) == input_files([files[2]]) == input_files(files) == files
    assert input_files(DOSAGES) == input_files(DOSAGES.tolist()) == []
    assert not is_store(files[0])
    assert not is_store(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tped", "1 a 0 1 A A", "plink --tfile"),
        ("a.bgen", "x", "plink2 --bgen"),
        ("a.xlsx", "PK\3\4", "workbook"),
        ("a.gen", "1 rs1 5 A C 1 0 0\n", "plink2 --gen"),
        ("a.txt", "\x1f\x8b", "cut short"),
        ("a.txt", "\0\1\2\3", "not text"),
        ("a.txt", "", "empty"),
        ("a.txt", None, "No such file"),
    ],
)
def test_other_files_get_a_remedy(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode("latin-1"))
    with pytest.raises(InputError, match=message) as refusal:
        Imported([tmp_path / name], tmp_path)
    assert name in str(refusal.value)


def test_misplaced_options_and_outputs_are_refused(tmp_path):
    path = tmp_path / "g.npy"
    np.save(path, DOSAGES)
    with pytest.raises(InputError, match="--ploidy applies only"):
        Imported([path], tmp_path, ploidy=1)
    with pytest.raises(InputError, match="Choose one of"):
        Imported([path], tmp_path, format="bgen")
    with pytest.raises(InputError, match="one of the inputs"):
        write_store([path], path, ReadOptions(), block_bytes=1)
    with pytest.raises(InputError, match="Cannot write"):
        Imported([path], tmp_path / "absent")
