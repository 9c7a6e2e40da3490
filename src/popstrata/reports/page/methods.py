"""A paragraph on what this run did, for a paper, with the sources of those methods."""

from collections.abc import Iterator

from popstrata.formats.source import counted
from popstrata.reports.facts import Facts
from popstrata.reports.page.markup import Html, joined, listing, p_value, paragraph, tag

# By citation: the authors, the title and the place.
_SOURCES = {
    "Alexander et al. 2009": "Alexander DH, Novembre J, Lange K (2009). Fast model-based estimation of "
    "ancestry in unrelated individuals. Genome Research 19:1655–1664.",
    "Bhatia et al. 2013": "Bhatia G, Patterson N, Sankararaman S, Price AL (2013). Estimating and "
    "interpreting FST: the impact of rare variants. Genome Research 23:1514–1521.",
    "Dey et al. 2017": "Dey R, Schmidt EM, Abecasis GR, Lee S (2017). A fast and accurate algorithm to test "
    "for binary phenotypes and its application to PheWAS. American Journal of Human Genetics 101:37–49.",
    "Evanno et al. 2005": "Evanno G, Regnaut S, Goudet J (2005). Detecting the number of clusters of "
    "individuals using the software STRUCTURE: a simulation study. Molecular Ecology 14:2611–2620.",
    "Falush et al. 2003": "Falush D, Stephens M, Pritchard JK (2003). Inference of population structure "
    "using multilocus genotype data: linked loci and correlated allele frequencies. Genetics 164:1567–1587.",
    "Hubisz et al. 2009": "Hubisz MJ, Falush D, Stephens M, Pritchard JK (2009). Inferring weak population "
    "structure with the assistance of sample group information. Molecular Ecology Resources 9:1322–1332.",
    "Liu and Xie 2020": "Liu Y, Xie J (2020). Cauchy combination test: a powerful test with analytic p-value "
    "calculation under arbitrary dependency structures. Journal of the American Statistical Association "
    "115:393–402.",
    "Manichaikul et al. 2010": "Manichaikul A, Mychaleckyj JC, Rich SS, Daly K, Sale M, Chen WM (2010). "
    "Robust relationship inference in genome-wide association studies. Bioinformatics 26:2867–2873.",
    "Najafi et al.": "Najafi A, Janghorbani S, Motahari SA, Fatemizadeh E. Statistical association mapping "
    "of population-structured genetic data.",
    "Patterson et al. 2006": "Patterson N, Price AL, Reich D (2006). Population structure and eigenanalysis. "
    "PLoS Genetics 2:e190.",
    "Pritchard et al. 2000": "Pritchard JK, Stephens M, Donnelly P (2000). Inference of population structure "
    "using multilocus genotype data. Genetics 155:945–959.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner PC (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC. "
    "Bayesian Analysis 16:667–718.",
}
_FREQUENCIES = {
    "independent": "independent between populations",
    "correlated": "correlated between populations (Falush et al. 2003)",
    "drifted": "either shared by the populations or drifted from ancestral ones, locus by locus",
    "covarying": "allowed to covary between populations, with a learned covariance",
}
_GROUPS = {
    "known": "Known groups were taken as populations, with some migrants.",
    "locations": "Sampling locations informed the prior (Hubisz et al. 2009).",
}


def _frequency_prior(facts: Facts) -> str:
    name = facts.settings.get("frequencies", "independent" if facts.method == "paper" else "drifted")
    if name == "auto":
        return "covarying" if facts.admixed and facts.settings["lambda_"] is None else "drifted"
    return str(name)


def _ancestry(facts: Facts) -> Iterator[str]:
    quality, settings = facts.quality, facts.settings
    if quality and quality["ancestry_loci"] < quality["loci"]:
        reasons = [f"{count:,} {why}" for why, count in quality["left_out_of_ancestry"].items() if count]
        used = counted(quality["ancestry_loci"], "locus", "loci")
        yield f"Ancestry was inferred from {used} (left out: {', '.join(reasons)})."
    if "K" in facts.choice:
        yield (
            f"The number of populations, K = {facts.K}, was chosen from up to "
            f"{len(facts.choice['K']['probability'])} by counting the axes of genetic variation that stand "
            "out from noise (after Patterson et al. 2006)."
        )
    if facts.grid:
        others = "" if facts.method == "point" else "Ln P(D), ΔK (Evanno et al. 2005) and "
        values = listing(map(str, facts.grid))
        yield f"Fits at K = {values} were also compared by {others}their fit to a hidden tenth of the calls."
    populations = counted(facts.K, "population")
    if facts.method == "point":
        yield f"Ancestry from {populations} was fitted by maximum likelihood (Alexander et al. 2009)."
    elif facts.K == 1:
        yield "The sample was modelled as one population."
    else:
        model = "mixtures of" if facts.admixed else "members of one of"
        yield f"Individuals were modelled as {model} {populations} (Pritchard et al. 2000)."
        yield f"Allele frequencies were {_FREQUENCIES[_frequency_prior(facts)]}."
        yield _GROUPS.get(settings.get("use_populations", "no"), "")


def _sampling(facts: Facts) -> Iterator[str]:
    summary, settings = facts.summary, facts.settings
    if facts.labelled and settings["max_set_size"]:
        how = (
            "chosen in each sweep by the algorithm of"
            if facts.method == "paper"
            else "sampled with the populations, in a Bayesian form of the model of"
        )
        yield (
            f"Sets of up to {counted(settings['max_set_size'], 'causal locus', 'causal loci')}, with "
            f"neighbours at most {settings['window']:,} loci apart, were {how} Najafi et al."
        )
    yield (
        f"The sampler ran {counted(settings['chains'], 'chain')} for {counted(summary['sweeps'], 'sweep')}, "
        f"of which the first {summary['burn_in']:,} were discarded (seed {summary['seed']})."
    )
    if diagnostics := list(summary["diagnostics"].values()):
        r_hat = max(own["r_hat"] or float("inf") for own in diagnostics)
        size = min(own["effective_size"] or 0 for own in diagnostics)
        yield (
            f"The largest R-hat was {r_hat:.2f} and the least effective sample size {size:,.0f} "
            "(Vehtari et al. 2021)."
        )
    if not summary["converged"]:
        yield "The run did not meet the criteria for convergence."
    if len(summary["modes"]) > 1:
        yield f"Results are of the most likely of {len(summary['modes'])} modes."


def _tests(facts: Facts) -> Iterator[str]:
    tests = facts.tests
    terms = ["ancestry as inferred without the labels"] * (facts.K > 1)
    terms += [
        f"covariates ({', '.join(tests['covariates'][:20])}{', …' * (len(tests['covariates']) > 20)})"
    ] * bool(tests["covariates"])
    terms += [counted(tests["components"], "principal component")] * bool(tests["components"])
    terms += ["genomic relationships"] * bool(tests["individuals_in_blocks"])
    model = "logistic mixed model" if any(tests["variances"].values()) else "logistic model"
    adjusted = f", adjusted for {listing(terms)}," if terms else ""
    yield (
        f"Each locus was tested by a score test in a {model}{adjusted} with saddlepoint p-values in the "
        "tails (Dey et al. 2017)."
    )
    if tests.get("sex_on_x"):
        yield "Loci on the X were also adjusted for sex, as inferred from the genotypes."
    if facts.K > 1:
        yield "The tests of a common effect and of one in each population were combined (Liu and Xie 2020)."
    yield f"Bonferroni's threshold for {tests['loci_tested']:,} loci was {p_value(tests['threshold'])}."
    if pairs := facts.result.pair_summary:
        yield f"All {pairs['pairs']:,} pairs of loci were tested for interaction by likelihood ratio."


def methods(facts: Facts) -> Html:
    summary = facts.summary
    sentences = [
        f"Genotypes of {counted(summary['individuals'], 'individual')} at "
        f"{counted(summary['loci'], 'locus', 'loci')} were analysed with popstrata "
        f"{summary['versions']['popstrata']}.",
        *_ancestry(facts),
        *(_sampling(facts) if facts.method != "point" else ()),
        *(_tests(facts) if facts.tests else ()),
    ]
    if facts.K > 1 and "fst" in facts.result.tables:
        sentences.append("Fst is Hudson's estimator, as a ratio of sums (Bhatia et al. 2013).")
    if facts.quality.get("kinship_assessed") == "relatives":
        sentences.append("Relatives were identified by KING-robust kinship (Manichaikul et al. 2010).")
    text = " ".join(filter(None, sentences))
    cited = (tag("li", source) for citation, source in _SOURCES.items() if citation in text)
    return joined(paragraph(text), tag("ul", cited, class_="references"))
