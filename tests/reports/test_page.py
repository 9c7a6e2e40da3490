"""What the page says, for each kind of run."""

import importlib.util
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import popstrata
from benchmarks import browser
from popstrata.reports.facts import Facts
from popstrata.reports.page import markup, trust
from tests.support.pages import Page
from tests.support.runs import clear_study

AWKWARD = [
    "<script>alert(1)</script>",
    r"$\frac{x$",
    '"><img src=//example.invalid>',
    "=1+1",
    "東京\U0010fffd",
]


def test_it_opens_with_the_findings_and_has_every_section(study, drawn):
    page, result = Page(drawn), popstrata.load(drawn)
    assert list(page.text)[1:] == [
        *("findings", "trust", "populations", "choice", "tests", "signals"),
        *("pairs", "convergence", "quality", "methods"),
    ]
    assert "The genotypes show 2 populations" in page.text["findings"]
    assert all(f"locus{locus + 1} (" in page.text["findings"] for (locus,) in study.sets)
    assert "All 4 chains converged" in page.text["trust"]
    assert f"{result.risks.cases[0]:.1f} {result.risks.controls[0]:.1f}" in page.text["signals"]
    assert "Genetics 155:945–959" in page.text["methods"]
    assert "Evanno" not in page.text["methods"]
    figures = {path.stem for path in drawn.glob("figures/*.pdf")}
    assert figures == {path.stem for path in drawn.glob("figures/*.png")}
    assert len(figures) == sum(name == "img" for name, _ in page.tags)


def test_it_refers_to_nothing_outside_itself(drawn):
    tags = Page(drawn).tags
    addresses = [own[key] for _, own in tags for key in ("src", "href") if key in own]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    assert "script" not in dict(tags)


@pytest.mark.skipif(
    not (browser.chromium() and importlib.util.find_spec("playwright")),
    reason="needs playwright and Chromium",
)
def test_a_browser_has_no_complaint(drawn):
    assert browser.complaints([drawn]) == []


@pytest.mark.parametrize(
    ("options", "section", "words"),
    [
        ({"K": 1, "sweeps": 20, "prevalence": 0.01}, "findings", "taken as one population"),
        ({"K": 2, "sweeps": 20, "method": "paper"}, "trust", "its signals are not evidence"),
        ({"K": "1-3", "method": "point", "labels": None}, "methods", "Fits at K = 1, 2 and 3"),
        ({"K": "2,3", "sweeps": 12, "ancestry": "admixed", "labels": None}, "trust", "at K = 3 did not"),
        ({"K": 14, "sweeps": 8, "ancestry": "discrete", "labels": None}, "convergence", "Modes"),
    ],
    ids=["one", "paper", "point", "grid", "many"],
)
def test_each_kind_of_run(study, tmp_path, reports, options, section, words):
    popstrata.run(study.genotypes, out=tmp_path, seed=1, **{"labels": study.labels} | options)
    assert words in Page(tmp_path).text[section]


@pytest.mark.parametrize(("version", "method"), [(1, "bayes"), (2, "paper")])
def test_folders_of_earlier_versions(version, method, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/version{version}.zip", tmp_path)
    popstrata.report(tmp_path / method)
    text = Page(tmp_path / method).text
    assert f"popstrata 0.{version}.0" in text["methods"]
    assert ("no p-values" in text["tests"]) == (version == 1)
    assert ("pairs" in text) == (version == 2)


@pytest.mark.filterwarnings("error:Glyph")
def test_users_text_stays_text(tmp_path, reports):
    study = clear_study(loci=40)
    loci = [f"{AWKWARD[i % 5]},{i}" for i in range(40)]
    samples = [f"{AWKWARD[i % 5]}{i}" for i in range(300)]
    genotypes = pd.DataFrame(study.genotypes, samples, loci)
    groups = np.resize(AWKWARD, 300)
    result = popstrata.run(genotypes, labels=study.labels, populations=groups, K=2, sweeps=40, out=tmp_path)
    page = Page(tmp_path)
    assert all(name in page.text["populations"] for name in AWKWARD)
    assert loci[study.sets[0][0]].split(",")[0] in page.text["signals"]
    assert all(name != "script" and own.get("src", "data:").startswith("data:") for name, own in page.tags)
    assert "<script" not in result._repr_html_()
    assert "\n'=1+1\t" in (tmp_path / "groups.tsv").read_text("utf-8")
    drawn = {label.get_text() for label in result.plot.ancestry().axes[0].get_xticklabels()}
    assert {AWKWARD[0], AWKWARD[1]} < drawn
    assert any(text.endswith("[10FFFD]") for text in drawn)


@pytest.mark.parametrize(
    ("change", "level", "words"),
    [
        (
            {"problems": ["R-hat of share_pop2 is 1.30"], "converged": False},
            "PROBLEM",
            "population 2's share",
        ),
        ({"population_shares": [0.999, 0.001]}, "CAUTION", "Population 2 is almost empty"),
        ({"choice": {"K": {"probability": [0.4, 0.6]}}}, "CAUTION", "K = 2 has probability 0.60"),
        ({"association": {"cautions": ["Genomic inflation is 1.40."]}}, "CAUTION", "inflation is 1.40"),
        ({"association": {"inflation": 0.5}}, "CAUTION", "may be too cautious"),
    ],
)
def test_each_doubt_reaches_the_verdict(copied, change, level, words):
    summary = json.loads((copied / "summary.json").read_text())
    change = change | {"association": summary["association"] | change.get("association", {})}
    (copied / "summary.json").write_text(json.dumps(summary | change))
    checks = trust.checks(Facts(popstrata.load(copied)))
    assert trust.verdict(checks).level.name == level
    assert any(words in check.text and check.level.name == level for check in checks)


def test_weak_structure_is_a_caution():
    noise = np.random.default_rng(0).binomial(2, 0.3, (100, 30))
    result = popstrata.run(noise, K=2, ancestry="discrete", sweeps=200, seed=1)
    assert "The structure is weak" in result._repr_html_()


def test_numbers():
    assert [markup.significant(x) for x in (6925, 9.96, 0.00034, np.nan)] == ["6,900", "10", "0.00034", "–"]
    assert [markup.p_value(p).replace("\xa0", " ") for p in (0.04, 9.99e-8, 0)] == [
        *("0.040", "1.0 × 10⁻⁷", "≤ 10⁻³⁰⁰")
    ]
    assert [markup.percent(x) for x in (0, 1e-9, 0.004, 0.5, 0.996)] == ["0%", "0%", "0.4%", "50%", "99.6%"]
