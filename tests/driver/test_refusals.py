"""Bad input gets one message and exit status 2, and nothing is lost."""

import shutil

import h5py
import pytest

import popstrata
from popstrata.cli import main
from popstrata.simulation import write_study
from tests.support.runs import clear_study, tables

SHORT = ["-K", "2", "--sweeps", "20", "--seed", "1", "--quiet"]


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(clear_study(individuals=40, loci=300), tmp_path)
    return tmp_path


@pytest.fixture
def refusal(capsys):
    def run(*words):
        capsys.readouterr()
        assert main(list(words)) == 2
        message = capsys.readouterr().err
        assert message.count("\n") == 1
        return message

    return run


def write_labels(path, labels):
    path.write_text("id,ill\n" + "".join(f"ind{n + 1},{label}\n" for n, label in enumerate(labels)))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-K", "41"], "only 40 individuals"),
        (["-K", "0"], "-K is 0"),
        (["-K", "many"], "-K is 'many'"),
        (
            ["--method", "paper", "--max-set-size", "12", "--sweeps", "20000"],
            "would never finish. Give --max-set-size",
        ),
        (["--burn-in", "20"], "--sweeps is 20"),
        (["--expected-set-size", "1,2,3"], "each of the 2 populations"),
        (["--memory", "lots"], "such as 800M"),
        (["--memory", "10M"], "Give --memory"),
        (["--start", "populations"], "--populations"),
        (["--pheno", "absent.csv"], "absent.csv"),
        (["--pheno", "cases.csv"], "only cases"),
        (["--pheno", "strangers.csv"], "strangers.csv"),
        (["--pheno-name", "ill"], "--pheno too"),
        (["--lambda", "0"], "--lambda is 0"),
    ],
)
def test_bad_options_leave_an_earlier_run_whole_and_a_new_folder_free(small, refusal, options, expected):
    (small / "cases.csv").write_text("id,ill\n" + "".join(f"ind{n + 1},case\n" for n in range(40)))
    (small / "strangers.csv").write_text("id,ill\nx,0\ny,1\n")
    assert expected in refusal("run", "study.bed", "--out", "out", *SHORT, *options)
    assert main(["run", "study.bed", "--out", "out", *SHORT]) == 0
    before = tables(small / "out")
    assert expected in refusal("run", "study.bed", "--out", "out", "--overwrite", *SHORT, *options)
    assert main(["resume", "out"]) == 0
    assert tables(small / "out") == before


def test_a_truncated_bed(small, refusal):
    (small / "study.bed").write_bytes((small / "study.bed").read_bytes()[:-7])
    assert "study.bed" in refusal("run", "study.bed", "--out", "out", *SHORT)


def test_nothing_is_overwritten_unasked(small, refusal):
    assert main(["run", "study.bed", "--out", "out", *SHORT]) == 0
    assert main(["import", "study.bed", "--out", "study.h5"]) == 0
    (small / "out" / "notes.txt").write_text("mine")
    assert "--overwrite" in refusal("run", "study.bed", "--out", "out", *SHORT)
    assert "--overwrite" in refusal("import", "study.bed", "--out", "study.h5")
    assert "--overwrite" in refusal("simulate", "--out", ".")
    assert main(["run", "out/genotypes.h5", "--out", "out", *SHORT, "--no-labels", "--overwrite"]) == 0
    assert not (small / "out" / "association.tsv").exists()
    assert (small / "out" / "notes.txt").read_text() == "mine"
    assert main(["resume", "out", "--sweeps", "30"]) == 0


@pytest.mark.parametrize("name", ["study.bed", "study.fam", "labels.csv"])
def test_resume_names_the_file_that_changed(small, refusal, name):
    write_labels(small / "labels.csv", [0, 1] * 20)
    assert main(["run", "study.bed", "--out", "out", "--pheno", "labels.csv", *SHORT]) == 0
    content = bytearray((small / name).read_bytes())
    content[-2] ^= 1
    (small / name).write_bytes(content)
    assert f"{name} has changed" in refusal("resume", "out", "--sweeps", "30")
    (small / name).unlink()
    assert main(["resume", "out", "--sweeps", "30"]) == 0


def test_resume_names_the_part_of_a_store_that_changed(small, refusal):
    popstrata.import_("study.bed", out="study.h5")
    assert main(["run", "study.h5", "--out", "out", *SHORT]) == 0
    with h5py.File("study.h5", "r+") as file:
        file["genotypes/bits"][5, 0] ^= 1
    assert "The genotypes in" in refusal("resume", "out", "--sweeps", "30")


def test_resume_refuses_what_it_cannot_continue(small, refusal):
    assert "no run" in refusal("resume", "nowhere")
    assert not (small / "nowhere").exists()
    for folder in ("one", "two"):
        assert main(["run", "study.bed", "--out", folder, *SHORT]) == 0
    assert "20 are already done" in refusal("resume", "one", "--sweeps", "15")
    shutil.copy(small / "two" / "checkpoint.h5", small / "one")
    assert "another run" in refusal("resume", "one")


def test_files_that_only_have_our_names_are_never_removed(small, refusal):
    (small / "groups.tsv").write_text("mine")
    assert "groups.tsv is in the way" in refusal("run", "study.bed", "--out", ".", "--overwrite", *SHORT)
    assert main(["run", "study.bed", "--out", "outer/mode2", *SHORT]) == 0
    assert "mode2 is in the way" in refusal("run", "study.bed", "--out", "outer", *SHORT)
    (small / "kept").mkdir()
    popstrata.import_("study.bed", out="kept/genotypes.h5")
    assert main(["run", "kept/genotypes.h5", "--out", "kept", *SHORT]) == 0
    assert "in the way" in refusal("run", "study.bed", "--out", "kept", "--overwrite", *SHORT)


def test_a_folder_that_moved_with_its_store_resumes(small):
    (small / "project").mkdir()
    popstrata.import_("study.bed", out="project/study.h5")
    assert main(["run", "project/study.h5", "--out", "project/run", *SHORT]) == 0
    (small / "project").rename(small / "elsewhere")
    assert popstrata.resume("elsewhere/run", sweeps=30).summary["sweeps"] == 30


def test_python_names_an_unknown_option():
    with pytest.raises(popstrata.InputError, match="no option sweep"):
        popstrata.run([[0, 1], [1, 2]], K=1, sweep=10)
