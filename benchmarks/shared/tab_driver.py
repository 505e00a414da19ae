"""Uses the volunteer's page as a person would, for the benchmarks and the tests."""

import re
import time

from playwright.sync_api import BrowserContext

from benchmarks.shared.commands import Command, Shell, wait_for

# States that a tab does not leave by itself.
_LASTING = {
    "ready",
    "finished",
    "failed",
    "banned",
    "refused",
    "revoked",
    "bad link",
    "new code",
    "in another tab",
}
_JOINED = ("working", "waiting", "catching up", "set aside")
# Firefox counts these as errors: a socket that is refused or cut, and Pyodide's test for its kind of worker.
_HARMLESS = (" ws://", " at data:text/javascript, ")


def link_of(shell: Shell, server: Command) -> str:
    """The link that `serve --browser` prints."""
    shell.invites(server)
    return next(word for word in server.out.split() if "/join#" in word)


class Tab:
    """One tab. Those of one context share their storage, and so are one member."""

    def __init__(self, context: BrowserContext, link: str) -> None:
        self.page = context.new_page()
        self.errors: list[Exception] = []
        self.page.on("pageerror", lambda error: self._note(error))
        self.page.goto(link)
        wait_for(lambda: self.state != "loading")

    def _note(self, error: Exception) -> None:
        if not any(text in str(error) for text in _HARMLESS):
            self.errors.append(error)

    def reload(self) -> "Tab":
        self.page.reload()
        wait_for(lambda: self.state != "loading")
        return self

    def text(self, element: str) -> str:
        return self.page.text_content(f"#{element}") or ""

    @property
    def state(self) -> str:
        return self.text("state")

    @property
    def digest(self) -> str:
        """That of its parameters, once the run has finished."""
        return self.page.get_attribute("#state", "data-digest") or ""

    @property
    def evaluations(self) -> int:
        shown = self.page.locator("#evaluations").all_text_contents()
        return int(re.sub(r"\D", "", shown[0])) if shown else 0

    def start(self, name: str = "", cores: int = 1) -> "Tab":
        if name:
            self.page.get_by_label("Your name").fill(name)
        self.page.get_by_label("Cores").select_option(str(cores))
        return self.press("Start")

    def press(self, button: str) -> "Tab":
        self.page.get_by_role("button", name=button, exact=True).click()
        return self

    def reach(self, *states: str, seconds: float = 150) -> "Tab":
        """Wait for one of some states. Raises as soon as the tab has come to rest in another."""
        deadline = time.monotonic() + seconds
        while (state := self.state) not in states:
            if state in _LASTING or time.monotonic() > deadline:
                raise RuntimeError(f"the tab is {state}, and not {states[0]}: {self.text('news')}")
            time.sleep(0.1)
        return self

    def evaluate_more(self) -> "Tab":
        before = self.reach(*_JOINED).evaluations
        wait_for(lambda: self.reach(*_JOINED).evaluations > before)
        return self
