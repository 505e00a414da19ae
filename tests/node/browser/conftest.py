import pytest

from benchmarks.shared.commands import free_address
from benchmarks.shared.tab_driver import Tab, link_of
from support.pages import launched


@pytest.fixture
def browser(request):
    with launched(getattr(request, "param", "chromium")) as browser:
        yield browser


@pytest.fixture
def owner(shell):
    return Owner(shell)


class Owner:
    """Serves run.toml to browsers, each time at the same address."""

    def __init__(self, shell):
        self._shell, self.page = shell, free_address()

    def serve(self, *words):
        self.server = self._shell.serve("--browser", "--page", self.page, *words)
        self.link = link_of(self._shell, self.server)
        return self.server

    def stop(self):
        self.server.process.terminate()
        self.server.wait()

    def tab(self, browser):
        """A tab of a new member."""
        return Tab(browser.new_context(), self.link)
