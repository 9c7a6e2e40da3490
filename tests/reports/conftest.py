import shutil

import pytest

import popstrata
from tests.support.runs import clear_study


@pytest.fixture(scope="session")
def study():
    return clear_study(missing_rate=0.01)


@pytest.fixture(scope="session")
def drawn(study, tmp_path_factory):
    """A run with labels, groups, a choice of K, pairs and a report. Tests must not change it."""
    folder = tmp_path_factory.mktemp("drawn")
    groups = [("north", "south")[k] for k in study.populations]
    popstrata.run(study.genotypes, labels=study.labels, populations=groups, out=folder, seed=1)
    popstrata.pairs(folder)
    popstrata.report(folder)
    return folder


@pytest.fixture
def copied(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "run")
