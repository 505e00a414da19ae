"""Who sees the parameters' values, on every route of the page."""

import json
import shutil

import aiohttp
import pytest
from aiohttp.test_utils import make_mocked_request

from benchmarks.shared.commands import free_address
from seedswarm_coordinator.dashboard.access import Access
from seedswarm_coordinator.dashboard.hosting import OPTIONS_NOTE, Hosting
from seedswarm_coordinator.dashboard.server import showing
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.store import HubStore
from support import in_loop
from support.pages import volunteer

pytestmark = pytest.mark.xdist_group("page")

ROUTES = (
    "status.json",
    "status.json?answer=true&figure=room&rows=99",
    "zoom.json?figure=room",
    "metrics",
    "answer.json",
)
QUOTE = "room=12.3456"


@pytest.fixture
def path(kettle, tmp_path):
    """A calibration in which every text that can quote a value does."""
    with HubStore.existing(shutil.copytree(kettle, tmp_path / "run")) as store:
        last, node = store.last().generation, volunteer("lab-1", 5)
        node.reason = f"its evaluations fail where others succeed: {QUOTE}"
        notes = {
            "report_error": {"generation": last, "text": QUOTE},
            "outcome": {"generation": last, "reason": f"every evaluation failed: {QUOTE}", "failed": True},
            "tunings": [[1, f"objective.parameters.room.start is now {QUOTE}"]],
        }
        store.save(Changes(members={node: False}, notes=notes, events=[f"lab-1 left: {QUOTE}"]))
    return tmp_path / "run"


async def everything(path, hosting=None, address="127.0.0.1:0", **session):
    """What each route says, and what the socket is sent at the end."""
    async with aiohttp.ClientSession(**session) as client:
        async with showing(path, address, hosting=hosting) as url:
            socket = await client.ws_connect(f"{url}end") if "version" not in session else None
            if socket:
                await socket.send_str("answer=true&figure=room")
            routes = (f"{url}{route}{'&' if '?' in route else '?'}socket=open" for route in ROUTES)
            texts = [await (await client.get(route)).text() for route in routes]
        return texts + ([message.data async for message in socket] if socket else [])


def secrets_in(text, path):
    with HubStore.existing(path) as store:
        room, digests = store.note("values")["values"]["room"], list(store.digests().values())
    secrets = [str(room)[:7], "room", "too hot", "newton", "12.3456", *digests]
    return [secret for secret in secrets if secret in text]


@in_loop
async def test_this_machine_sees_the_values(path):
    plain, asked, zoom, metrics, answer, last = await everything(path)
    assert all(secrets_in(text, path) for text in (plain, asked, zoom, answer, last))
    assert "seedswarm_report_failing 1" in metrics and "too hot" in str(json.loads(last)["answer"]["causes"])


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"headers": {name: "x"}}
            for name in ("Forwarded", "X-Forwarded-For", "Via", "X-Real-IP", "CF-Ray")
        ),
        {"version": aiohttp.HttpVersion10},
        {"hosting": Hosting(url="https://example.org/")},
    ],
    ids=str,
)
@in_loop
async def test_no_route_gives_a_value_away_through_a_proxy(path, options):
    texts = await everything(path, **options)
    assert [secrets_in(text, path) for text in texts] == [[]] * len(texts)
    status = json.loads(texts[1])
    assert (
        "Only the run's owner" in texts[4] and "seedswarm_loss" in texts[3] and json.loads(texts[2])["curve"]
    )
    assert status["failures"] and status["best"]["loss"] and status["reason"] == "every evaluation failed"


@in_loop
async def test_the_port_that_a_proxy_was_shown_stays_private_unless_the_owner_says(path):
    with HubStore.existing(path) as store:
        store.set_notes(
            **{OPTIONS_NOTE: {"page": (address := free_address()), "page_url": "https://example.org/"}}
        )
    assert not secrets_in("".join(await everything(path, address=address)), path)
    assert secrets_in((await everything(path))[1], path)
    assert secrets_in((await everything(path, Hosting(show_values=True), address))[1], path)


class Transport:
    def __init__(self, peer):
        self.get_extra_info = {"peername": (peer, 50_000), "sockname": ("127.0.0.1", 7448)}.get


@pytest.mark.parametrize(
    ("peer", "host", "is_local"),
    [
        ("127.0.0.1", "localhost:7448", True),
        ("::1", "[::1]:7448", True),
        ("192.0.2.7", "localhost:7448", False),
        ("127.0.0.1", "rebound.invalid:7448", False),
    ],
)
def test_an_open_page_knows_this_machine_by_both_its_address_and_its_host(tmp_path, peer, host, is_local):
    request = make_mocked_request("GET", "/", {"Host": host}, transport=Transport(peer))
    assert Access(tmp_path, private=False).is_local(request, None) == is_local
