"""Known answers on public data."""

import pandas as pd
import pytest

import popstrata
from popstrata.simulation import accuracy
from tests.formats.helpers import DATA, needs_data
from tests.support.runs import memberships

pytestmark = [needs_data, pytest.mark.parametrize("method", ["bayes", "paper"])]

CONTINENT = {"CEU": 0, "TSI": 0, "YRI": 1, "LWK": 1, "CHB": 2, "CHD": 2, "JPT": 2}


def test_hapmap_falls_into_continents(method):
    result = popstrata.run(
        DATA / "hapmap3/hapmap3.bed", K=3, no_labels=True, method=method, sweeps=60, seed=1
    )
    people = pd.read_csv(DATA / "hapmap3/relationships_w_pops_121708.txt", sep="\t").set_index("IID")
    continent = result.membership["sample"].map(people.population).map(CONTINENT)
    known = continent.notna().to_numpy()
    assert accuracy(memberships(result)[known], continent[known].to_numpy(int)) >= 0.99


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


def test_cattle_part_by_continent_and_species(method):
    result = popstrata.run(DATA / "microbov/microbov.str", K=3, method=method, sweeps=400, seed=1)
    breeds = pd.read_csv(DATA / "microbov/breeds.csv")
    assert accuracy(memberships(result), pd.factorize(breeds.country + breeds.species)[0]) > 0.95
