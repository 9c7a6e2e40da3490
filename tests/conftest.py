import pytest
from hypothesis import HealthCheck, settings

from popstrata import api
from popstrata.driver.report import report_if_wanted

# The same cases on every run, and no clock: a kernel's first call compiles it.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _no_reports():
    """A report takes longer than most tests' runs, so only those that ask for `reports` get one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api, "report_if_wanted", lambda folder, resources: None)
        yield


@pytest.fixture
def reports(monkeypatch):
    monkeypatch.setattr(api, "report_if_wanted", report_if_wanted)
