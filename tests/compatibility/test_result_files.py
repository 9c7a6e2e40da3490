"""The result files, to the space, from made-up estimates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from popstrata.formats.structure.results import Estimates, ResultWriter
from tests.compatibility.projects import opened, write_project

DATA = "a b\n0 -9\ncat 2 1 5\ncat 2 1 6\ndog 10 1 -9\ndog 10 2 5\n"
LAYOUT = {"NUMINDS": 2, "NUMLOCI": 2, "MARKERNAMES": 1, "RECESSIVEALLELES": 1}
PLAIN = Estimates(
    membership=np.array([[0.75, 0.25], [0.1, 0.9]]),
    intervals=None,
    migrants={},
    alleles=["1", "2", "0", "5", "6"],
    allele_start=np.array([0, 3, 5]),
    frequencies=np.array([[0.5, 0.1], [0.3, 0.1], [0.2, 0.8], [1.0, 0.5], [0.0, 0.5]]),
    ancestral_frequencies=None,
    log_likelihood=-1e16,
    log_likelihood_variance=2e-7,
    log_evidence=-12.34,
    parameters={},
    locations={},
)


def writer(keys, data=DATA, **estimates):
    write_project(data, **LAYOUT | keys)
    keys, data = opened()
    return ResultWriter(data, data.copy_alleles(Path("copy")), replace(PLAIN, **estimates), keys.values)


def report(keys, **estimates):
    return writer(keys, **estimates).write_report(Path("out_f")).read_text()


def test_what_harvester_pophelper_and_clumppling_look_for():
    text = report({"NOADMIX": 1, "FREQSCORR": 0})
    assert "STRUCTURE by Pritchard" in text.splitlines()[3]
    assert "popstrata" in text.splitlines()[3]
    for passage in (
        "\nRun parameters:\n   2 individuals\n   2 loci\n   2 populations assumed\n   100 Burn-in period\n"
        "   200 Reps\nRECESSIVE ALLELES model used\nNO ADMIXTURE model assumed\n",
        "\n  2:     0.750  0.250               1\n 10:     0.100  0.900               1\n---",
        "\n 1      -    0.2650  \n 2   0.2650     -    \n",
        "\ncluster  1  : 0.3100 \ncluster  2  : 0.4200 \n",
        "\nEstimated Ln Prob of Data   = -12.3\nMean value of ln likelihood = -10000000000000000.0\n"
        "Variance of ln likelihood   = 0.0\nAllele frequencies uncorrelated\n",
        "\nInferred ancestry of individuals:\n        Label (%Miss) Pop:  Inferred clusters\n"
        "  1      cat    (0)    2 :  0.750 0.250 \n  2      dog   (25)   10 :  0.100 0.900 \n\n",
        "\nLocus 1 : a \n3 alleles\n0.0% missing data\n   1   0.500 0.100 \n   2   0.300 0.100 \n"
        "Null   0.200 0.800 \n\nLocus 2 : b \n2 alleles\n25.0% missing data\n",
    ):
        assert passage in text


def test_parameters_of_each_population_and_location():
    pair = np.array([0.1, 0.2])
    text = report(
        {"POPALPHAS": 1, "INFERLAMBDA": 1, "LOCPRIOR": 1, "LOCISPOP": 1, "ANCESTDIST": 1},
        parameters={"alpha": pair, "lambda": pair, "Fst": pair, "r": pair[:1]},
        locations={2: pair, 10: 2 * pair},
        ancestral_frequencies=np.full(5, 0.5),
        intervals=PLAIN.membership[..., None] + [-0.1, 0.1],
    )
    for passage in (
        "\n\nMean value of alpha_1       = 0.1000\nMean value of alpha_2       = 0.2000\n\n"
        "Mean value of alpha_local for each location:\n\tlocation  2:  0.1000  0.2000\n"
        "\tlocation 10:  0.2000  0.4000\n\nMean value of lambda        = 0.1000\n\n"
        "Mean value of Fst_1         = 0.1000\nMean value of Fst_2         = 0.2000\n\n"
        "Mean value of r = 0.1000\n",
        "clusters (and 90% probability intervals)\n"
        "  1      cat    (0)    2 :  0.750 0.250     (0.650,0.850) (0.150,0.350) \n",
        "\n   1   (0.500) 0.500 0.100 \n",
    ):
        assert passage in text


def test_a_likely_migrant_is_starred():
    text = report({"USEPOPINFO": 1}, migrants={0: (1, np.array([[0.5, 0.2, 0.1], [0.2, 0, 0]]))})
    assert (
        "Probability of being from assumed population | prob of other pops\n        Label (%Miss) Pop\n"
        "  1      cat    (0)    2 :  0.200 | Pop 1: 0.500 0.200 0.100  |  **\n"
        "  2      dog   (25)   10 :  0.100 0.900 \n"
    ) in text


def test_q_files_and_files_without_labels_or_populations():
    tabbed = DATA.replace(" ", "\t").replace("cat", "my cat")
    assert (
        writer({}, tabbed)
        .write_membership(Path("q"))
        .read_text()
        .startswith("      my_cat  2 0.7500 0.2500 \n")
    )
    bare = writer({"LABEL": 0, "POPDATA": 0}, DATA.replace("cat 2 ", "").replace("dog 10 ", ""))
    assert bare.write_membership(Path("q")).read_text() == "   1 0.7500 0.2500 \n   2 0.1000 0.9000 \n"
    text = bare.write_report(Path("f")).read_text()
    assert "Inferred Clusters\n  1      2    \n0.425  0.575  \n" in text
    assert "     (%Miss) :  Inferred clusters\n  1    (0)   :  0.750 0.250 \n" in text
