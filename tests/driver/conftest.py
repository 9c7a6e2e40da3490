import pytest

from popstrata.simulation import Scenario, simulate_study, write_study


@pytest.fixture(scope="session")
def bed(tmp_path_factory):
    """Three chunks, with missing calls, a strong pair, and individuals who keep moving."""
    scenario = Scenario(individuals=500, loci=2400, min_set_size=2, max_set_size=2, missing_rate=0.01)
    return write_study(simulate_study(scenario, 3), tmp_path_factory.mktemp("study"))
