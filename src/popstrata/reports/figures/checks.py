"""The figures to judge a run by: the choice of K, the chains, and the quality of the data."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from popstrata.reports.colours import GREY, INK, PALE, colour_of, tint
from popstrata.reports.facts import Facts, numbers_of
from popstrata.reports.figures.canvas import Given, Layout, describe, dots, figure_of, number

_MOST_DRAWS, _MOST_CHAINS, _MOST_SHARES = 300, 20, 24
_CRITERIA = {
    "probability": "Probability of K",
    "log_evidence": "Ln P(D)",
    "delta_K": "Evanno's ΔK",
    "held_out_fit": "Held-out fit",
    "eigenvalue_ratio": "Eigenvalue over the edge of noise",
}


def choice(facts: Facts, given: Given) -> Figure:
    table = facts.table("choice_of_K")
    names = [name for name in _CRITERIA if name in table and table[name].notna().any()][:4]
    panels = Layout(1.2, (1, 1), left=0.85, across=0.95, down=0.5).panels(len(names), given)
    values, best = table.K.to_numpy(), facts.summary.get("best_K_by", {})
    for i, (ax, name) in enumerate(zip(panels, names, strict=False)):
        y, title = table[name].to_numpy(float), _CRITERIA[name]
        if name == "probability":
            ax.bar(values, y, 0.7, color=[INK if K == facts.K else PALE for K in values], linewidth=0)
            ax.set_ylim(0, 1)
        else:
            ax.plot(values, y, color=GREY, linewidth=0.9, marker="o", markersize=3.5)
            dots(ax, values[values == best.get(name)], y[values == best.get(name)], INK, 5.5, marker="D")
        if name == "log_evidence":
            spread = table.log_evidence_sd.to_numpy(float)
            ax.vlines(values, y - spread, y + spread, color=GREY, linewidth=0.9)
            title = "Log-likelihood" if facts.method == "point" else title
        if name == "eigenvalue_ratio":
            ax.axhline(1, color=INK, linewidth=0.6, linestyle=(0, (4, 3)))
        ax.margins(y=0.1)
        ax.set_xlim(values[0] - 0.6, values[-1] + 0.6)
        number(ax.xaxis, whole=True, most=13)
        describe(ax, title, "K" * (i + 2 >= len(panels)))
    return figure_of(panels)


def traces(facts: Facts, given: Given) -> Figure:
    """Chains are shades of grey, since colours stand for populations."""
    table, chains = facts.result.traces, facts.result.traces.chain.nunique()
    step = -(-len(table) // (chains * _MOST_DRAWS))

    def draws(name: str) -> np.ndarray:
        return table[name].to_numpy(float).reshape(chains, -1)[:_MOST_CHAINS, ::step]

    sweeps = draws("sweep")
    greys = [tint(INK, white) for white in np.linspace(0.7, 0, len(sweeps) + 1)[1:]]
    shown = {
        f"Log-likelihood of the {what}, less its mean": [(draws(name) - draws(name).mean(), greys)]
        for name, what in (("log_likelihood", "genotypes"), ("label_log_likelihood", "labels"))
        if name == "log_likelihood" or (facts.labelled and name in table)
    }
    if facts.K > 1:
        shown["Each population's share of the sample"] = [
            (draws(f"share_pop{k}"), [colour_of(k)]) for k in range(1, min(facts.K, _MOST_SHARES) + 1)
        ]
    panels = Layout(0.95, left=0.7, right=0.25, down=0.35).panels(len(shown), given)
    for ax, (title, families) in zip(panels, shown.items(), strict=False):
        for values, colours in families:
            lines = list(np.stack([sweeps, values], axis=2))
            ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.5))
        ax.margins(x=0)
        ax.autoscale_view()
        number(ax.xaxis, whole=True, most=8)
        if ax is not panels[-1]:
            ax.set_xticks([])
        describe(ax, title, "Sweep" * (ax is panels[-1]))
    return figure_of(panels)


def quality(facts: Facts, given: Given) -> Figure:
    missing, heterozygosity = numbers_of(facts.result, "sample_quality", "missing|heterozygosity").T
    shown = [("Heterozygous calls (%)", "Individuals", heterozygosity)]
    if np.any(missing > 0):
        of_loci = 1 - numbers_of(facts.result, "locus_quality", "call_rate")[:, 0]
        shown += [("Missing calls (%)", "Individuals", missing), ("Missing calls (%)", "Loci", of_loci)]
    layout = Layout(
        1.3, [1] * len(shown), width=3.4 if len(shown) == 1 else 7.2, left=0.75, top=0.12, across=0.85
    )
    panels = layout.panels(len(shown), given)
    for ax, (x, y, values) in zip(panels, shown, strict=False):
        values = 100 * values[np.isfinite(values)].astype(float)
        counts, edges = np.histogram(values, int(np.clip(len(np.unique(values[:10_000])) // 2, 5, 30)))
        # A lone outlier among thousands would be too low to see.
        heights = np.where(counts, counts.clip(counts.max() / 60), 0)
        ax.fill_between(edges, [*heights, 0], step="post", color=GREY, linewidth=0)
        ax.set_ylim(bottom=0)
        number(ax.yaxis, whole=True)
        describe(ax, x=x, y=y)
    return figure_of(panels)
