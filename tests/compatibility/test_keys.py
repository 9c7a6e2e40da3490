"""From parameter files to the options of a run."""

from pathlib import Path

import numpy as np
import pytest

from popstrata.cli import main
from tests.compatibility.projects import (
    GROUPS,
    MAIN,
    L,
    N,
    alleles,
    defines,
    opened,
    options,
    rows,
    write_project,
)
from tests.formats.helpers import DATA, needs_data

FLAGS = np.arange(N) % 2
NAMES = list(map(str, GROUPS))


def test_absent_keys_take_the_defaults_in_structures_program():
    write_project()
    Path("mainparams").write_text(defines(MAIN))
    expected = {"burn_in": 10_000, "sweeps": 30_000, "thin": 1, "ancestry": "admixed", "infer_alpha": "one"}
    expected |= {"frequencies": "correlated", "drift_prior": (0.1, 0.1), "lambda_": 1, "max_alpha": 10}
    assert options().items() >= expected.items()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"NOADMIX": 1, "FREQSCORR": 0}, {"ancestry": "discrete", "frequencies": "independent"}),
        (
            {"ONEFST": 1, "FPRIORMEAN": ".02", "FPRIORSD": "5e-2"},
            {"one_drift": True, "drift_prior": (0.02, 0.05)},
        ),
        ({"INFERALPHA": 0, "POPALPHAS": 1, "ALPHA": 0.3}, {"infer_alpha": "no", "alpha": 0.3}),
        (
            {"POPALPHAS": 1, "UNIFPRIORALPHA": 0},
            {"infer_alpha": "each", "alpha_prior": (1, 2), "max_alpha": 1e6},
        ),
        ({"INFERLAMBDA": 1}, {"infer_lambda": "one"}),
        ({"INFERLAMBDA": 1, "POPSPECIFICLAMBDA": 1, "FREQSCORR": 0}, {"infer_lambda": "each"}),
        ({"POPSPECIFICLAMBDA": 1, "LAMBDA": 0.4}, {"infer_lambda": "no", "lambda_": 0.4}),
        ({"USEPOPINFO": 1, "GENSBACK": 1}, {"reference": [True] * N, "migration": 0.05, "generations": 1}),
        ({"STARTATPOPINFO": 1}, {"start": "populations", "populations": NAMES}),
        ({"LOCPRIOR": 1, "LOCISPOP": 1, "INFERALPHA": 0}, {"populations": NAMES, "infer_alpha": "each"}),
        ({"NUMREPS": 1_000_000}, {"sweeps": 1_000_100, "thin": 10}),
        ({"NOADMIX": 1, "ALPHA": "null", "MIGRPRIOR": "", "SEED": "SSS"}, {"ancestry": "discrete"}),
    ],
)
def test_keys_name_the_model(keys, expected):
    write_project(**keys)
    assert options().items() >= expected.items()


def test_flags_and_locations_come_from_their_columns(caplog):
    data = rows(GROUPS, FLAGS, 7 * GROUPS, GROUPS - 1)
    layout = {"POPFLAG": 1, "LOCDATA": 1, "PHENOTYPE": 1}
    write_project(data, **layout, LOCPRIOR=1, PFROMPOPFLAGONLY=1)
    assert (options()["populations"], options()["reference"]) == (
        list(map(str, 7 * GROUPS)),
        list(FLAGS == 1),
    )
    write_project(data, **layout, USEPOPINFO=1)
    assert options(MAXPOPS=1)["reference"] == list((FLAGS == 1) & (GROUPS == 1))
    assert "not from 1 to K = 1 for 10 individuals" in caplog.text


@pytest.mark.parametrize(("ploidy", "codominant"), [(2, ""), (4, "*")])
def test_the_recessive_row_is_not_taken_for_names_or_distances(ploidy, codominant):
    header = " ".join(map(str, [-9, -999, *range(L - 2)])) + "\n" + "-1 " * L + "\n"
    keys = {"RECESSIVEALLELES": 1, "MAPDISTANCES": 1, "NOTAMBIGUOUS": -999, "PLOIDY": ploidy}
    write_project(header + rows(calls=alleles(ploidy=ploidy)), **keys)
    assert options()["recessive"] == [codominant, "", *map(str, range(L - 2))]
    assert opened()[1].layout.names is None


def test_one_row_an_individual_gives_the_same_alleles():
    calls = alleles()
    calls[0, 1, :3] = -9
    for one_row, layout in enumerate([calls, calls.transpose(0, 2, 1).reshape(N, 1, -1)]):
        write_project(rows(calls=layout), ONEROWPERIND=one_row)
        tallies = opened()[1].copy_alleles(Path("copy.npy"))
        assert np.array_equal(np.load("copy.npy"), calls.transpose(0, 2, 1).clip(-1))
        assert (tallies.missing_by_individual[0], tallies.missing_by_locus[0]) == (12.5, 1.25)


@pytest.mark.parametrize("encoding", ["utf_8_sig", "utf_16", "cp1252"])
def test_files_as_people_keep_them(encoding, caplog):
    write_project(NOADMIX=1)
    clean = options()
    Path("data").rename("my données")
    lines = [
        "Clés: -K MAXPOPS",
        defines(MAIN | {"INFILE": "my données", "MAXPOPS": "KKK", "NUMLOCI": "", "NOADMIX": 0}),
        "##define LINKAGE 1",
        "# #define LINKAGE 1",
        "#define\tBURNIN\t100//short",
        "// #define NOADMIX 1",
        "#define NOADMIXTURE 1 #define NUMREPS 200 (int) more words",
    ]
    Path("mainparams").write_text("\n".join(lines), encoding, newline="\r\n")
    Path("extraparams").write_text("")
    assert options(MAXPOPS=2, NUMLOCI=L) == clean
    assert "NOADMIX counts, as in STRUCTURE" in caplog.text
    assert "no key NOADMIXTURE" in caplog.text


@pytest.mark.parametrize(
    ("keys", "data", "message"),
    [
        ({"LINKAGE": 1}, None, "extraparams, line 1: LINKAGE is 1, but popstrata has no linkage model"),
        ({"LOCPRIOR": 1, "LOCISPOP": 1, "UPDATELOCPRIOR": 0}, None, "line 3: UPDATELOCPRIOR"),
        ({"INFERLAMBDA": 1, "POPSPECIFICLAMBDA": 1}, None, "POPSPECIFICLAMBDA is 1"),
        ({"LOCPRIOR": 1}, None, "there are no locations"),
        ({"LOCPRIOR": 1, "LOCISPOP": 1, "USEPOPINFO": 1}, None, "so is USEPOPINFO"),
        ({"USEPOPINFO": 1, "PLOIDY": 4}, None, "only for a PLOIDY of 1 or 2"),
        ({"PFROMPOPFLAGONLY": 1}, None, "POPFLAG is 0"),
        ({"PFROMPOPFLAGONLY": 1, "POPFLAG": 1}, rows(GROUPS, 0 * FLAGS), "no individual can give"),
        ({"USEPOPINFO": 1, "POPFLAG": 1}, rows(GROUPS, GROUPS), "line 41, column 3: POPFLAG cannot be '2'"),
        ({"USEPOPINFO": 1}, rows(["north"] * N), "line 1, column 2: POPDATA cannot be 'north'"),
        (
            {"MAXPOPS": "KKK"},
            None,
            "MAXPOPS cannot be 'KKK'. Give it a whole number from 1 to 1000. Or give -K",
        ),
        ({"MAXPOPS": N + 1}, None, "only 40 individuals"),
        ({"BURNIN": "10,000"}, None, "no commas or spaces"),
        ({"BURNIN": "10 000"}, None, "no commas or spaces"),
        ({"LAMBDA": "0,5"}, None, "LAMBDA cannot be '0,5'"),
        ({"NUMLOCI": 0}, None, "NUMLOCI is not set"),
        ({"NUMLOCI": L + 1}, None, "14 columns, where an individual's row should have 15 by NUMLOCI 13"),
        ({"NUMINDS": N - 1}, None, "has 40 individuals by the layout in mainparams, and not NUMINDS 39"),
        ({"INFILE": r"C:\old\data"}, None, "no such file"),
        ({}, rows().replace(" 104", " x", 1), "'x' is not an allele"),
        ({"RECESSIVEALLELES": 1}, "104 " * L + "\n" + rows(), "both the recessive allele and another"),
        (
            {"RECESSIVEALLELES": 1},
            "A " * L + "\n" + rows(),
            "line 1, column 1: 'A' is not a recessive allele",
        ),
    ],
)
def test_refusals_name_the_key_and_leave_nothing(keys, data, message, capsys):
    write_project(data, **keys)
    assert main(["structure"]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["data", "extraparams", "mainparams"]


def test_an_input_is_not_written_over(capsys):
    write_project()
    Path("data").rename("out_f")
    assert main(["structure", "-i", "out_f"]) == 2
    assert "one of the inputs" in capsys.readouterr().err


@needs_data
@pytest.mark.parametrize(("name", "frequencies"), [("1000g", "independent"), ("locprior", "correlated")])
def test_real_projects_are_read_unchanged(name, frequencies, caplog):
    folder = DATA / "structure_projects" / name
    for path in folder.glob("*params"):
        Path(path.name).write_bytes(path.read_bytes())
    found = options(MAXPOPS=3, INFILE=next(folder.glob("*.str*")))
    assert (found["K"], found["frequencies"], found["ancestry"]) == (3, frequencies, "admixed")
    assert not caplog.text
