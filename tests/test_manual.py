"""Runs the commands and Python blocks of the README and the manual, page by page, with short chains."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import popstrata
from popstrata.cli import main
from popstrata.cli.arguments import parse
from popstrata.sampler import schedule
from tests.compatibility.projects import rows, write_project
from tests.formats.helpers import DATA, needs_data

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
N, L = 60, 120
IDS = ["NA06984", "NA06989", "NA12347", *(f"id{n}" for n in range(3, N))]


def blocks(page):
    text = re.sub(r"\b40_?000\b", "60", page.read_text("utf-8"))
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_page(page, names):
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for words in (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines()):
            if words[0] == "sbatch":
                assert parse(words[words.index("scripts/slurm_job.sh") + 1 :])
            elif "--scheduler" in words:
                assert parse(words[1:])
            elif words[0] == "popstrata":
                assert main(words[1:]) == 0, words


@pytest.fixture(autouse=True)
def _short_chains(monkeypatch, tmp_path):
    for name in ("DISCRETE", "ADMIXED"):
        monkeypatch.setattr(schedule, name, schedule.Lengths(10, (20,), 22, (32,)))
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


def write_examples():
    """The files and variables that the pages speak of."""
    study = popstrata.simulate(seed=1, individuals=N, loci=L, fst=0.2, frequency_range=(0.1, 0.5))
    genotypes, labels, rng = study.genotypes, study.labels, np.random.default_rng(1)
    loci = {"chromosome": np.repeat(["1", "2"], L // 2), "bp_position": 1000 * np.arange(1, L + 1)}
    loci |= {"sid": [f"rs{i}" for i in range(L)], "allele_1": ["A"] * L, "allele_2": ["G"] * L}
    for name in ("cohort", "mice", "hapmap3"):
        to_bed(f"{name}.bed", genotypes, loci | {"iid": IDS, "pheno": (labels + 1).astype(str)})
    lines = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *IDS]]
    for *place, doses in zip(loci["chromosome"], loci["bp_position"], loci["sid"], genotypes.T, strict=True):
        lines.append([*place, "G", "A", ".", ".", ".", "GT", *np.array(["0/0", "0/1", "1/1"])[doses]])
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    text = header + "".join("\t".join(map(str, line)) + "\n" for line in lines)
    for name in ("cohort", "new"):
        Path(f"{name}.vcf.gz").write_bytes(gzip.compress(text.encode()))
    traits = {"id": IDS, "asthma": labels, "black": labels, "age": rng.integers(20, 70, N)}
    traits |= {"sex": rng.choice(["F", "M"], N), "country": rng.choice(["Peru", "Chad"], N)}
    pd.DataFrame(traits).to_csv("traits.csv", index=False)
    Path("relatives.txt").write_text("id7\n")
    Path("cattle.str").write_text(rows())
    write_project()
    Path("results").mkdir()
    return {"popstrata": popstrata, "genotypes": genotypes, "y": labels}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and blocks(page)], ids=lambda page: page.stem
)
def test_a_pages_examples_run(page, request):
    names, code = write_examples(), "".join(code for _, code in blocks(page))
    if "run1" in code and not re.search(r'--out run1|out="run1"', code):
        popstrata.run("cohort.bed", K=2, out="run1", seed=1)
    if "distributed" in code:
        distributed = names["distributed"] = pytest.importorskip("distributed")
        local = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
        names["cluster"] = distributed.LocalCluster(protocol="tcp", **local)
        request.addfinalizer(names["cluster"].close)
    run_page(page, names)


@needs_data
@pytest.mark.usefixtures("reports")
def test_the_tutorial_finds_its_locus():
    for path in (DATA / "hapmap3").iterdir():
        shutil.copy(path, "populations.txt" if path.suffix == ".txt" else path.name)
    run_page(TUTORIAL, {})
    assert Path("quick/report.html").exists()
    assert popstrata.load("trait").sets.loci[0] == "rs1157675"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], target
