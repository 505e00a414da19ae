import pytest

from support import calibrations
from support.pages import BROWSERS, Tabs, launched


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launched(request.param) as browser:
        yield browser


@pytest.fixture
def tabs(browser):
    yield (tabs := Tabs(browser))
    tabs.context.close()
    assert not tabs.errors


@pytest.fixture(scope="session")
def kettle(tmp_path_factory):
    """The folder of a finished calibration."""
    path = tmp_path_factory.mktemp("kettle") / "run"
    return calibrations.simulate(path, calibrations.RUN, {"kettle.py": calibrations.PROGRAM})
