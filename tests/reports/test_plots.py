"""`result.plot`, and the cutting down of large tables to what a figure can show."""

import itertools
import pickle

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import popstrata
from benchmarks.field.report import lengthen
from popstrata.reports import colours
from popstrata.reports.figures.ancestry import MOST_BARS
from tests.support.runs import memberships


@pytest.fixture(scope="module")
def result(study):
    """It has no folder."""
    return popstrata.run(study.genotypes, labels=study.labels, sweeps=60, seed=1)


def points(ax):
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() == "o"])


@pytest.mark.parametrize("name", ["ancestry", "manhattan", "qq", "choice", "signal", "traces", "quality"])
def test_each_figure_goes_on_its_own_or_on_the_callers_axes(result, name):
    assert getattr(result.plot, name)()._repr_png_().startswith(b"\x89PNG")
    figure = Figure()
    ax, other = figure.subplots(2)
    assert getattr(result.plot, name)(ax=ax) is figure
    assert ax.has_data()
    assert not other.has_data()


def test_bars_are_the_memberships(result):
    (bars, *_) = result.plot.ancestry(sort=False).axes[0].collections
    assert [to_hex(own) for own in bars.get_facecolor()] == [result.plot.colours[k] for k in (2, 1)]
    heights = bars.get_paths()[1].vertices[1:-2:2, 1]
    assert heights == pytest.approx(memberships(result)[:, 0], abs=1e-6)


def test_groups_are_matched_by_id(result):
    names = np.where(memberships(result)[:, 0] > 0.5, "first", "second")
    backwards = dict(list(zip(result.membership["sample"], names, strict=True))[::-1])
    ax = result.plot.ancestry(groups=backwards).axes[0]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["first", "second"]
    assert ax.get_xticks()[0] == np.sum(names == "first") / 2


def test_manhattan_and_qq_show_the_tests(result):
    heights = np.sort(-np.log10(result.association.p_pop2.dropna()))
    assert np.sort(points(result.plot.manhattan(2).axes[0])[:, 1]) == pytest.approx(heights)
    expected, observed = points(result.plot.qq(2).axes[0])[:100].T
    assert observed == pytest.approx(heights[::-1][:100], abs=0.002)
    assert expected == pytest.approx(-np.log10(np.arange(1, 101) / (len(heights) + 1)))


def test_large_tables_are_cut_down_but_keep_every_peak(copied):
    lengthen(copied, individuals=5000, loci=60_000)
    result = popstrata.load(copied)
    shown = np.sort(points(result.plot.manhattan("all").axes[0])[:, 1])
    heights = np.sort(-np.log10(result.association.p_any.dropna()))
    assert len(shown) < len(heights) / 3
    assert shown[-15:] == pytest.approx(heights[-15:])
    bars = result.plot.ancestry().axes[0].collections[0].get_paths()[1].vertices
    assert len(bars) < 2.1 * MOST_BARS
    assert np.trapezoid(bars[:-1, 1], bars[:-1, 0]) == pytest.approx(memberships(result)[:, 0].sum())

    before = len(result.locus_quality)
    kept = popstrata.load(copied)
    lengthen(copied, individuals=10, loci=70_000)
    assert len(pickle.loads(pickle.dumps(kept)).locus_quality) == before


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("signal", {"number": 0}, "Give a signal from 1"),
        ("manhattan", {"population": 3}, "Give all, 1, 2"),
        ("ancestry", {"groups": ["a"]}, "one for each of 300"),
        ("ancestry_by_K", {}, "This run has one K"),
    ],
)
def test_refusals(result, name, options, message):
    with pytest.raises(popstrata.InputError, match=message):
        getattr(result.plot, name)(**options)


def test_colours_do_not_depend_on_K_and_differ_in_every_vision():
    many = colours.palette(40)
    assert all(colours.palette(K) == many[:K] for K in (2, 8, 13))
    assert len(set(many)) == 40
    seen = colours._seen(np.array([colours._levels(colour) for colour in many[:20]], float))
    gaps = [np.linalg.norm(seen[:, a] - seen[:, b], axis=1) for a, b in itertools.combinations(range(20), 2)]
    assert np.min(gaps) > 0.04  # about twice what can just be seen
