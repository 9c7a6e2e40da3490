"""When a report is written, and that it never costs the results or a user's files."""

import os
import subprocess
import sys

import matplotlib
import pytest

import popstrata
from popstrata.cli import main
from popstrata.reports.figures import checks
from popstrata.reports.page import document
from tests.support.pages import Page, report_bytes
from tests.support.runs import tables

QUICK = {"K": 2, "ancestry": "discrete", "sweeps": 20, "seed": 1}


def test_a_resumed_run_has_the_report_of_one_that_never_stopped(study, tmp_path, reports):
    popstrata.run(study.genotypes, out=tmp_path / "whole", **QUICK)
    popstrata.run(study.genotypes, out=tmp_path / "parts", **QUICK | {"sweeps": 15, "burn_in": 10})
    assert "15 sweeps" in Page(tmp_path / "parts").text["methods"]
    popstrata.resume(tmp_path / "parts", sweeps=20)
    assert report_bytes(tmp_path / "parts") == report_bytes(tmp_path / "whole")


def test_another_process_gives_the_same_bytes_and_loads_matplotlib_only_to_draw(drawn, copied):
    (copied / "report.html").unlink()
    script = f"""
import sys, popstrata
popstrata.resume({str(copied)!r}, no_report=True)._repr_html_()
assert "matplotlib" not in sys.modules
import matplotlib
before = matplotlib.rcParams.copy()
popstrata.report({str(copied)!r})
assert "matplotlib.pyplot" not in sys.modules
assert dict.items(matplotlib.rcParams) == dict.items(before)
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"SOURCE_DATE_EPOCH": "1"}, check=True)
    assert report_bytes(copied) == report_bytes(drawn)


def test_a_users_style_does_not_break_it_or_its_truetype_fonts(drawn, copied):
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "pdf.fonttype": 3}):
        popstrata.report(copied)
    assert Page(copied).text == Page(drawn).text
    assert b"/Type3" not in (copied / "figures/ancestry.pdf").read_bytes()


def test_a_report_does_not_outlive_its_results(copied):
    sweeps = popstrata.load(copied).summary["sweeps"]
    popstrata.resume(copied, sweeps=sweeps + 2, no_report=True)
    assert not (copied / "report.html").exists()
    assert not (copied / "figures").exists()


def test_overwriting_removes_our_figures_and_keeps_a_users(study, copied, reports):
    for name in ("ancestry.png", "mine.pdf"):
        (copied / "figures" / name).write_bytes(b"mine")
    popstrata.run(study.genotypes, out=copied, overwrite=True, **QUICK)
    assert not (copied / "figures/manhattan.png").exists()
    assert {(copied / "figures" / name).read_bytes() for name in ("ancestry.png", "mine.pdf")} == {b"mine"}
    assert "tests" not in Page(copied).text


def test_a_users_page_is_kept(copied, reports, caplog):
    (copied / "report.html").write_text("mine")
    with pytest.raises(popstrata.InputError, match="Move it aside"):
        popstrata.report(copied)
    popstrata.resume(copied)
    assert "have no report" in caplog.text
    assert (copied / "report.html").read_text() == "mine"


def fail(*_):
    raise RuntimeError("no ink")


def test_a_figure_that_fails_leaves_the_others(copied, monkeypatch, caplog):
    monkeypatch.setattr(checks, "traces", fail)
    page = popstrata.report(copied).read_text("utf-8")
    assert "The report lacks the figure traces" in page
    assert "no ink" in caplog.text
    assert not (copied / "figures/traces.png").exists()
    assert (copied / "figures/quality.png").exists()


def test_a_report_that_fails_leaves_the_results(drawn, copied, reports, monkeypatch, caplog):
    monkeypatch.setattr(document.Page, "html", fail)
    assert main(["resume", str(copied)]) == 0
    assert "The results are complete, but have no report" in caplog.text
    assert tables(copied) == tables(drawn)


def test_refusals(copied, tmp_path):
    with pytest.raises(popstrata.InputError, match="This report needs about"):
        popstrata.report(copied, memory="100M")
    assert main(["report", str(tmp_path / "absent")]) == 2
    assert not (tmp_path / "absent").exists()
