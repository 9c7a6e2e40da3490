"""Assigning new individuals: against Bayes' rule, whatever way their file names loci and alleles."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import popstrata
from popstrata.cli import main
from popstrata.errors import InputError
from tests.support.runs import memberships

N_LOCI, QUIET = 300, {"quiet": True, "threads": 1}
RNG = np.random.default_rng(4)
ANCESTRAL = RNG.uniform(0.1, 0.9, N_LOCI)
FREQUENCIES = RNG.beta(4 * ANCESTRAL, 4 * (1 - ANCESTRAL), (3, N_LOCI))  # the run lacks the last population
BASES = np.array([["A", "G"], ["C", "A"], ["T", "C"], ["A", "T"], ["C", "G"]] * (N_LOCI // 5))
OTHER_STRAND = np.vectorize(dict(zip("ACGT", "TGCA", strict=True)).get)


def draw_dosages(seed, shares):
    rng = np.random.default_rng(seed)
    dosages = rng.binomial(2, np.array(shares) @ FREQUENCIES)
    return np.where(rng.random(dosages.shape) < 0.05, -1, dosages)


NEW = draw_dosages(2, np.eye(3).repeat([10, 10, 5], axis=0))


def write_vcf(path, dosages, bases=BASES, names=None, chromosome="1", loci=range(N_LOCI)):
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    lines = ["##fileformat=VCFv4.2", f"##contig=<ID={chromosome}>"]
    lines += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    lines += ["\t".join(header + [f"s{n}" for n in range(len(dosages))])]
    for i in loci:
        calls = np.array(["0/0", "0/1", "1/1", "./."])[dosages[:, i]]
        place = [chromosome, str(1000 * i + 1), names[i] if names else f"rs{i}"]
        lines.append("\t".join([*place, *bases[i], ".", ".", ".", "GT", *calls]))
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assign")
    vcf = write_vcf(folder / "old.vcf", draw_dosages(1, np.eye(3)[:2].repeat([70, 30], axis=0)))
    options = {"method": "paper", "sweeps": 40, "seed": 1}
    popstrata.run(vcf, K=2, out=folder / "run", **options, **QUIET)
    return folder / "run"


def changed(run, tmp_path, **summary):
    folder = Path(shutil.copytree(run, tmp_path / "changed"))
    (folder / "summary.json").write_text(json.dumps(json.loads((run / "summary.json").read_text()) | summary))
    return folder


def chances_of_copies(run, alleles):
    """[individual, copy of any locus, population] from {locus: [individual, copy]}, and 1 if unknown."""
    table = popstrata.load(run).frequencies.set_index(["locus", "allele"])
    wanted = [(locus, name) for n in range(len(alleles)) for locus, call in alleles[n] for name in call]
    return table.reindex(wanted).fillna(1).to_numpy().reshape(len(alleles), -1, table.shape[1])


def snp_chances(run, dosages, loci):
    def call(locus, dosage):
        return f"rs{locus}", BASES[locus, [dosage // 2, (dosage + 1) // 2]] if dosage >= 0 else ".."

    calls = [[call(locus, row[locus]) for locus in loci] for row in dosages]
    return chances_of_copies(run, calls)


def bayes(run, chances):
    return softmax(np.log(chances).sum(axis=1) + np.log(popstrata.load(run).summary["population_shares"]), 1)


@pytest.mark.parametrize("people", [slice(None), slice(1)])
def test_probabilities_follow_bayes_rule(run, tmp_path, people):
    loci = range(8, 0, -1)
    found = popstrata.assign(run, write_vcf(tmp_path / "a.vcf", NEW[people], loci=loci), min_loci=5, **QUIET)
    chances = snp_chances(run, NEW[people], loci)
    assert memberships(found) == pytest.approx(bayes(run, chances), abs=1e-4)
    assert found.membership.loci_used.tolist() == (NEW[people][:, loci] >= 0).sum(axis=1).tolist()
    table = popstrata.load(run).frequencies.set_index("locus")
    for n, best in enumerate(memberships(found).argmax(axis=1)):
        own = np.array([table.loc[f"rs{i}", f"pop{best + 1}"] for i in loci if NEW[n, i] >= 0])
        mean, square = (np.sum(own * np.log(own) ** power, axis=1) for power in (1, 2))
        score = (np.log(chances[n, :, best]).sum() - 2 * mean.sum()) / np.sqrt(2 * (square - mean**2).sum())
        assert found.membership.fit[n] == pytest.approx(score, abs=2e-3)


def test_proportions_follow_their_posterior(run, tmp_path):
    alphas, loci, grid = [0.6, 2.0], range(40), (np.arange(4000) + 0.5) / 4000
    dosages = draw_dosages(3, [[share, 1 - share, 0] for share in np.linspace(0, 1, 12)])
    folder, vcf = changed(run, tmp_path, ancestry="admixed", alpha=alphas), tmp_path / "a.vcf"
    found = popstrata.assign(folder, write_vcf(vcf, dosages, loci=loci), min_loci=5, draws=1500, **QUIET)
    shares = np.array([grid, 1 - grid])
    logs = np.log(snp_chances(run, dosages, loci) @ shares).sum(axis=1)
    posterior = softmax(logs + np.subtract(alphas, 1) @ np.log(shares), axis=1)
    assert found.membership.pop1.to_numpy() == pytest.approx(posterior @ grid, abs=0.015)
    for end, level in (("low", 0.05), ("high", 0.95)):
        bounds = grid[(posterior.cumsum(axis=1) < level).sum(axis=1)]
        assert found.membership_intervals[f"pop1_{end}"].to_numpy() == pytest.approx(bounds, abs=0.035)


def test_a_point_run_gives_the_most_likely_proportions(run, tmp_path):
    dosages, grid = draw_dosages(3, [[0.3, 0.7, 0], [1, 0, 0], [0.5, 0.5, 0]]), np.linspace(0, 1, 2001)
    folder = changed(run, tmp_path, ancestry="admixed", settings={"method": "point"}, individuals=10**9)
    found = popstrata.assign(folder, write_vcf(tmp_path / "a.vcf", dosages), **QUIET)
    logs = np.log(snp_chances(run, dosages, range(N_LOCI)) @ [grid, 1 - grid]).sum(axis=1)
    assert found.membership.pop1.to_numpy() == pytest.approx(grid[logs.argmax(axis=1)], abs=1e-3)


def test_many_loci_do_not_leave_proportions_near_their_start(tmp_path):
    rng = np.random.default_rng(6)
    frequencies, shares = rng.beta(2, 2, (3, 20_000)), rng.dirichlet([0.2] * 3, 10)
    groups = np.arange(3).repeat(40)
    options = {"method": "paper", "sweeps": 4, "populations": groups, "start": "populations"}
    popstrata.run(rng.binomial(2, frequencies[groups]), K=3, out=tmp_path / "run", **options, **QUIET)
    folder = changed(tmp_path / "run", tmp_path, ancestry="admixed", alpha=[0.2] * 3)
    found = popstrata.assign(folder, rng.binomial(2, shares @ frequencies), draws=30, **QUIET)
    assert memberships(found) == pytest.approx(shares, abs=0.05)


def test_strangers_are_flagged_and_the_run_is_untouched(run, tmp_path, capsys):
    before = {path: path.read_bytes() for path in run.iterdir()}
    words = ["assign", str(run), str(write_vcf(tmp_path / "a.vcf", NEW)), "--out", str(tmp_path / "out")]
    assert main(words) == 0
    assert "Fit none of the populations: 5" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "out/membership.tsv", sep="\t")
    assert table.outlier.tolist() == [0] * 20 + [1] * 5
    assert table.pop1[:20].round().tolist() == [1] * 10 + [0] * 10
    assert (main(words), main([*words, "--overwrite"])) == (2, 0)
    assert main([*words[:-1], str(run), "--overwrite"]) == 2
    assert before == {path: path.read_bytes() for path in run.iterdir()}
    assert not list((tmp_path / "out").glob("*.partial"))


def test_names_order_and_strand_do_not_matter(run, tmp_path):
    def assigned(dosages=NEW, loci=range(N_LOCI), **changes):
        found = popstrata.assign(run, write_vcf(tmp_path / "a.vcf", dosages, loci=loci, **changes), **QUIET)
        return found.membership.drop(columns="sample").to_numpy(), found.summary["match"]

    plain, _ = assigned()
    swapped, _ = assigned(np.where(NEW < 0, NEW, 2 - NEW), bases=np.char.lower(BASES[:, ::-1]))
    moved, counts = assigned(
        names=[f"probe{i}" if i % 2 else f"rs{i}" for i in range(N_LOCI)], chromosome="chr1"
    )
    assert counts["matched_by_position"] == pytest.approx(counts["matched_by_name"], abs=10)
    reverse, counts = assigned(bases=OTHER_STRAND(BASES))
    assert counts["strand_flipped"] == counts["loci_used"]
    for other in (swapped, moved, reverse):
        assert other == pytest.approx(plain, abs=2e-3)

    mixed, counts = assigned(bases=np.where(np.arange(N_LOCI)[:, None] % 7 == 0, OTHER_STRAND(BASES), BASES))
    assert counts["strand_unknown"] > 100
    assert mixed == pytest.approx(assigned(loci=[i for i in range(N_LOCI) if i % 5 < 3])[0], abs=2e-3)


@pytest.mark.parametrize("ancestry", ["discrete", "admixed"])
def test_unseen_alleles_of_polyploids_count_as_missing(tmp_path, ancestry):
    rng = np.random.default_rng(5)
    old = np.concatenate([rng.choice(5, (20, 6, 4), p=p) for p in rng.dirichlet([2] * 5, 2)])
    popstrata.run(old, K=2, method="paper", sweeps=20, seed=1, out=tmp_path / "run", **QUIET)
    folder = changed(tmp_path / "run", tmp_path, ancestry=ancestry, alpha=[1, 1])
    new = rng.choice([0, 3, 9, 9, 9, -1], (8, 6, 4))
    found = popstrata.assign(folder, new, **QUIET)
    assert found.membership.unseen_alleles.tolist() == (new == 9).sum(axis=(1, 2)).tolist()
    calls = [[(f"locus{i + 1}", map(str, call)) for i, call in enumerate(row)] for row in new]
    chances, grid = chances_of_copies(folder, calls), np.linspace(0, 1, 1001)
    if ancestry == "discrete":
        assert memberships(found) == pytest.approx(bayes(folder, chances), abs=1e-4)
    else:
        posterior = softmax(np.log(chances @ [grid, 1 - grid]).sum(axis=1), axis=1)
        assert found.membership.pop1.to_numpy() == pytest.approx(posterior @ grid, abs=0.06)
    with pytest.raises(InputError, match="must be the run's 6 in the same order"):
        popstrata.assign(folder, new[:, 1:], **QUIET)


def test_what_does_not_match_is_refused(run, tmp_path):
    with pytest.raises(InputError, match=r"Only 20 of the run's .* --min-loci"):
        popstrata.assign(run, write_vcf(tmp_path / "a.vcf", NEW, loci=range(20)), **QUIET)
    with pytest.raises(InputError, match="Only 0 of the run's"):
        popstrata.assign(run, NEW, **QUIET)
    with pytest.raises(InputError, match="no allele in common"):
        popstrata.assign(run, pd.DataFrame(NEW, columns=[f"rs{i}" for i in range(N_LOCI)]), **QUIET)
    with pytest.raises(InputError, match="holds no whole results"):
        popstrata.assign(tmp_path, NEW, **QUIET)
    options = {"K": 2, "ancestry": "discrete", "sweeps": 4, "recessive": ["0"] * N_LOCI}
    popstrata.run(np.where(NEW == 1, 2, NEW), out=tmp_path / "dominant", **options, **QUIET)
    with pytest.raises(InputError, match="has recessive alleles"):
        popstrata.assign(tmp_path / "dominant", NEW, **QUIET)


@pytest.mark.parametrize("archive", ["version1", "version2"])
def test_results_of_released_versions_serve(archive, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/{archive}.zip", tmp_path)
    folder = tmp_path / "bayes"
    found = popstrata.assign(folder, folder / "genotypes.h5", **QUIET)
    assert np.abs(memberships(found) - memberships(popstrata.load(folder))).mean() < 0.15
