"""Whole runs on calls that hide a null allele."""

import numpy as np
import pytest

import popstrata
from popstrata.simulation import accuracy
from tests.support.runs import memberships, tables

NULL, N_LOCI, QUIET = 9, 24, {"quiet": True, "threads": 1}
GROUPS = np.arange(2).repeat(60)
NULL_FREQUENCIES = np.array([0.1, 0.35])
MODELS = {
    "discrete": {"ancestry": "discrete"},
    "admixed": {"ancestry": "admixed"},
    "known": {"use_populations": "known", "populations": GROUPS},
    "reference": {
        "ancestry": "admixed",
        "frequencies_from": "reference",
        "reference": np.arange(120) % 4 > 0,
    },
}


def scored(ploidy=2):
    """Calls [individual, locus, copy] that show only which alleles, apart from the null, are there."""
    rng = np.random.default_rng(1)
    codes = np.empty((len(GROUPS), N_LOCI, ploidy), int)
    for locus in range(N_LOCI):
        chances = [[*(1 - null) * rng.dirichlet([1] * 4), null] for null in NULL_FREQUENCIES]
        for n, group in enumerate(GROUPS):
            seen = set(rng.choice([1, 2, 3, 4, NULL], ploidy, p=chances[group])) - {NULL}
            codes[n, locus] = np.resize(sorted(seen) or [NULL], ploidy)
    return codes


@pytest.mark.parametrize(("model", "ploidy"), [*((model, 2) for model in MODELS), ("admixed", 4)])
def test_populations_and_null_frequencies_are_found(model, ploidy):
    options = {"K": 2, "chains": 2, "sweeps": 300, "seed": 1, "frequencies": "independent", **MODELS[model]}
    result = popstrata.run(scored(ploidy), recessive=[NULL] * N_LOCI, ancestry_loci="all", **options, **QUIET)
    assert accuracy(memberships(result), GROUPS) > 0.97
    table = result.frequencies.set_index(["allele", "locus"])
    assert np.allclose(table.groupby("locus").sum(), 1, atol=1e-4)
    nulls = table.loc[str(NULL)]
    assert len(nulls) == N_LOCI
    assert np.sort(nulls.mean()) == pytest.approx(NULL_FREQUENCIES, abs=0.05)


def test_an_unseen_null_has_its_exact_posterior_mean(tmp_path):
    codes = np.array([[1, 1]] * 14 + [[2, 2]] * 8 + [[1, 2]] * 3)[:, None].repeat(2, axis=1)
    (tmp_path / "nulls.csv").write_text("locus,allele\nlocus2,null\n")
    options = {"K": 1, "sweeps": 2000, "seed": 1, "frequencies": "independent", "ancestry_loci": "all"}
    found = popstrata.run(codes, recessive=tmp_path / "nulls.csv", **options, **QUIET).frequencies
    assert found.allele.tolist() == ["1", "2", "1", "2", "null"]
    one, two, null = draws = np.random.default_rng(0).dirichlet([1] * 3, 200_000).T
    weights = (one * (one + 2 * null)) ** 14 * (two * (two + 2 * null)) ** 8 * (one * two) ** 3
    assert found.pop1.tolist() == pytest.approx(
        [32 / 52, 20 / 52, *draws @ weights / weights.sum()], abs=0.01
    )


@pytest.mark.parametrize("model", ["discrete", "admixed", "known"])
def test_a_resumed_run_has_the_same_bytes(tmp_path, model):
    options = {"K": 2, "burn_in": 10, "seed": 1, "recessive": [NULL, ""] * (N_LOCI // 2), **MODELS[model]}
    for name, sweeps in (("whole", 30), ("parts", 17)):
        popstrata.run(scored(), sweeps=sweeps, infer_lambda="one", out=tmp_path / name, **options, **QUIET)
    popstrata.resume(tmp_path / "parts", sweeps=30, quiet=True, threads=2)
    assert tables(tmp_path / "parts") == tables(tmp_path / "whole")


def test_a_structure_files_own_recessive_row_and_flags_are_used(tmp_path):
    rows = [f"n{n} {1 + n % 2} {int(n < 4)} {1 + n % 2} {1 + n % 2} 1 {1 + n // 3}" for n in range(6)]
    (tmp_path / "data.str").write_text("\n".join(["a b", "9 -9", *rows, ""]))
    keys = ("LABEL", "POPDATA", "POPFLAG", "MARKERNAMES", "RECESSIVEALLELES", "ONEROWPERIND")
    (tmp_path / "layout").write_text("".join(f"#define {key} 1\n" for key in keys) + "#define NUMLOCI 2\n")
    result = popstrata.run(
        tmp_path / "data.str", mainparams=tmp_path / "layout", use_populations="known", sweeps=20, quiet=True
    )
    assert list(result.frequencies.query("locus == 'a'").allele) == ["1", "2", "9"]
    assert sorted(set(result.migrants["sample"])) == ["n0", "n1", "n2", "n3"]
