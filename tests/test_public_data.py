"""Known answers on public data."""

import pandas as pd
import pytest

import popstrata
from popstrata.simulation import accuracy
from tests.formats.helpers import DATA, needs_data
from tests.support.runs import memberships

pytestmark = needs_data
both_methods = pytest.mark.parametrize("method", ["bayes", "paper"])

CONTINENT = {"CEU": 0, "TSI": 0, "YRI": 1, "LWK": 1, "CHB": 2, "CHD": 2, "JPT": 2}


@both_methods
def test_hapmap_falls_into_continents(method):
    result = popstrata.run(
        DATA / "hapmap3/hapmap3.bed", K=3, no_labels=True, method=method, sweeps=60, seed=1
    )
    people = pd.read_csv(DATA / "hapmap3/relationships_w_pops_121708.txt", sep="\t").set_index("IID")
    continent = result.membership["sample"].map(people.population).map(CONTINENT)
    known = continent.notna().to_numpy()
    assert accuracy(memberships(result)[known], continent[known].to_numpy(int)) >= 0.99


@both_methods
def test_albino_mice_point_to_tyrosinase(method):
    options = {
        "pheno": DATA / "mice/traits.csv",
        "pheno_name": "albino",
        "method": method,
        "sweeps": 400,
        "seed": 1,
    }
    result = popstrata.run(DATA / "mice/mice.bed", K=1, **options)
    loci = result.association.set_index("locus")
    found = loci.loc[result.sets.loci[0].split(",")]
    assert (found.chromosome == "7").all()
    assert (found.position - loci.position["rs6180537_G"]).abs().max() < 3e6


@both_methods
def test_cattle_part_by_continent_and_species(method):
    result = popstrata.run(DATA / "microbov/microbov.str", K=3, method=method, sweeps=400, seed=1)
    breeds = pd.read_csv(DATA / "microbov/breeds.csv")
    assert accuracy(memberships(result), pd.factorize(breeds.country + breeds.species)[0]) > 0.95


def test_black_mice_point_to_agouti_and_brown_and_not_to_their_families():
    result = popstrata.run(
        DATA / "mice/mice.bed", K=1, pheno=DATA / "mice/traits.csv", pheno_name="black", sweeps=200, seed=1
    )
    assert set(result.association.query("p < 5e-6").chromosome) - {"7"} == {"2", "4"}
    # Albino, on 7, and dilute, on 9, each turn a black mouse another colour.
    assert set(result.sets.query("probability >= 0.9").chromosome) == {"2", "4", "7", "9"}


@pytest.mark.parametrize("covariates", [{}, {"covar": DATA / "asthma/traits.csv", "covar_name": "country"}])
def test_country_gives_asthma_no_signal(covariates):
    labels = {"pheno": DATA / "asthma/traits.csv", "pheno_name": "casecontrol"}
    result = popstrata.run(DATA / "asthma/asthma.ped", K=2, seed=1, sweeps=500, **labels, **covariates)
    assert result.association.p.min() > 0.05 / 51
    assert (result.sets.probability < 0.9).all()
