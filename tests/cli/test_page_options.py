"""The options of the page that `serve` remembers."""

import json
import urllib.request

import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.storage.store import Store
from seedswarm_cli import page_options
from seedswarm_cli.page_options import PageOptions
from support import run_text

OPEN, URL = "0.0.0.0:9", "https://example.org/"
ALL = {"page": OPEN, "page_url": URL, "browser": True, "show_values": True, "kit": "/a.kit"}


@pytest.mark.parametrize(
    ("starts", "options", "has_page"),
    [
        ([{}], {}, True),
        ([ALL, {}], ALL, True),
        ([ALL, {"page": OPEN, "page_url": URL}], ALL, True),
        ([ALL, ["browser", "show_values", "kit", "page_url"], {}], {"page": OPEN}, True),
        # A page that comes back is on loopback, and still hides its values from the proxy.
        ([ALL, ["page"], {}], {"page_url": URL, "kit": "/a.kit"}, False),
        ([ALL, ["page"], {"browser": True}], {"page_url": URL, "kit": "/a.kit", "browser": True}, True),
        # The values were shown to another audience.
        ([{"show_values": True}, {"page": OPEN}, {}], {"page": OPEN}, True),
        ([{"show_values": True}, {"page_url": URL}], {"page_url": URL}, True),
    ],
)
def test_a_page_is_as_last_time_and_never_more_public(starts, options, has_page):
    with Store(":memory:") as store:
        for start in starts:
            given, off = (PageOptions(), start) if isinstance(start, list) else (PageOptions(**start), [])
            page_options.remember(store, *(found := page_options.resumed(store, given, off)))
    assert found == (PageOptions(**options), has_page)


def status_at(command):
    wait_for(lambda: "watch the run at" in command.err)
    url = command.err.split("watch the run at ")[1].split()[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}status.json") as response:
        return url, json.load(response)


def test_a_resumed_run_keeps_its_address_and_hides_its_values_from_its_proxy(shell):
    shell.write("run.toml", run_text(None))
    words, address = (
        ("serve", "run.toml", "--dir", "run", "--listen", shell.address, "--no-anchor"),
        free_address(),
    )
    for more in (("--page", address, "--page-url", URL), ()):
        shell.invites(server := shell.start(*words, *more))
        url, status = status_at(server)
        assert (url, status["sees_values"]) == (f"http://{address}/", False)
        server.kill()
    assert (
        "as last time: --page, --page-url" in server.err and "`seedswarm watch run` shows them" in server.err
    )
    assert status_at(shell.start("watch", "run", "--page", free_address()))[1]["sees_values"]
