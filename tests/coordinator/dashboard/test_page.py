"""The page's routes and data, and all else through which a run is watched."""

import asyncio
import csv
import io
import json
import urllib.error
import urllib.request
from xml.etree import ElementTree

import aiohttp
import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.shared.commands import Shell, free_address, wait_for
from seedswarm.core.chain.records import Entry, Record
from seedswarm.core.errors import UserError
from seedswarm.network import tls, transport
from seedswarm.storage.store import Store
from seedswarm.util import folders
from seedswarm_coordinator.dashboard.curve import Curve, between, wants_log_scale
from seedswarm_coordinator.dashboard.server import showing
from seedswarm_coordinator.dashboard.view import SILENT_SECONDS, Selection, Viewer
from seedswarm_coordinator.hub.store import HubStore
from support import in_loop
from support.pages import OBJECTIVE, extend, make_up, volunteer

NAME = "=<img src=x onerror=f()>\x1b[2J\x9b;@a[b]"
SHOWN = "=<img src=x onerror=f()> [2J ;@a[b]"
RUN = """
name = "<script>f()</script>"
objective = { use = "bowl.py:Bowl" }
strategy = { use = "gradient", population = 32 }
stop = { generations = 100_000 }
"""

pytestmark = pytest.mark.xdist_group("page")


class Live:
    def __init__(self, shell):
        self.shell, self.address = shell, free_address()
        shell.write("bowl.py", OBJECTIVE)
        shell.write("run.toml", RUN)
        self.server = shell.serve("--page", self.address, "--log-json")
        (self.invite,) = shell.invites(self.server)
        shell.start("join", self.invite, "--dir", "a", "--name", NAME, "--objective", "bowl.py:Bowl")
        wait_for(lambda: shell.node(SHOWN).get("checked") and shell.status()["report_generation"] > 1)

    def get(self, path, method="GET", **headers):
        request = urllib.request.Request(f"http://{self.address}{path}", headers=headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("page")) as shell:
        yield Live(shell)


def test_metrics_follow_the_run(live):
    before = live.shell.status()["generation"]
    families = text_string_to_metric_families(live.get("/metrics"))
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert before <= values["seedswarm_generations_total",] <= live.shell.status()["generation"]
    assert values["seedswarm_nodes", "trusted"] == values["seedswarm_state", "running"] == 1
    assert values["seedswarm_report", "last"] > 1
    assert values["seedswarm_remaining_seconds",] > 0


def test_the_reports_curve_grows_and_keeps_its_start(live):
    def curve():
        return json.loads(live.get("/status.json"))["figure_curve"]

    before = curve()
    after = wait_for(lambda: len(found := curve()) > len(before) and found)
    assert after[: len(before)] == before


def test_the_page_is_read_only_private_and_holds_no_secret(live):
    for code, path, options in [
        (405, "/status.json", {"method": "POST"}),
        (404, "/run.key", {}),
        (400, "/status.json?rows=x", {}),
        (400, "/zoom.json?from=1.5", {}),
        (403, "/status.json", {"Host": "rebound.invalid"}),
        (403, "/end", {"Origin": "http://elsewhere.invalid"}),
    ]:
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            live.get(path, **options)
    key = (live.shell.folder / "run/run.key").read_text().split(":")[1].strip()
    for text in (live.get("/status.json"), live.get("/metrics"), live.server.err):
        assert "ssw1" not in text and key not in text


async def certificate(address):
    return (await tls.fetch_certificate(address))[0]


def test_the_health_service_answers(live):
    root = grpc.ssl_channel_credentials(tls.pem(asyncio.run(certificate(live.shell.address))))
    options = [("grpc.ssl_target_name_override", tls.SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(live.shell.address, root, options) as channel:
        for service in ("", transport.SERVICE):
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert answer.status == answer.SERVING


def test_a_name_stays_text_in_the_log_the_terminal_and_the_csv(live):
    lines = [json.loads(line) for line in live.server.err.splitlines()]
    assert f"{SHOWN} joined (probation)" in [line["message"] for line in lines]
    assert SHOWN in live.shell.run("status", "run")
    for table, column in (("--nodes", "name"), ("--events", "event")):
        cells = [row[column] for row in csv.DictReader(io.StringIO(live.shell.run("history", "run", table)))]
        assert any(cell.startswith("'=<img src=x onerror=f()> [2J ;'@a[b]") for cell in cells)


def test_history_and_plot(live):
    live.shell.run("history", "run", "-o", "run.csv")
    with (live.shell.folder / "run.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["generation"]) for row in rows] == list(range(len(rows)))
    assert [int(row["evaluations"]) for row in rows[:3]] == [0, 34, 68]
    assert float(rows[0]["loss"]) == pytest.approx(20 * 8**2, abs=0.1)
    assert any(row["report last"] for row in rows)
    live.shell.run("plot", "run", "-o", "run.svg")
    assert ElementTree.parse(live.shell.folder / "run.svg").getroot().tag.endswith("svg")


def test_a_curve_that_is_updated_equals_one_read_afresh():
    store, curve = Store(":memory:"), Curve(8)
    losses = [float("inf") if at % 11 == 5 else (at * 37) % 101 - 50.0 for at in range(100)]
    for generation, loss in enumerate(losses, 1):
        store.append([Entry(generation, Record(b"x", loss, 0, 1), b"")])
        if generation % 3:
            assert (points := curve.update(store, generation)) == Curve(8).update(store, generation)
    assert len(points) == 7
    first = [loss for loss in losses[:16] if loss < 1e9]
    assert (points[0].low, points[0].mean, points[0].high) == pytest.approx(
        (min(first), sum(first) / 15, max(first))
    )


@pytest.mark.parametrize(
    ("first", "last", "width", "generations"),
    [
        (3, 10, 1, range(3, 11)),
        (3, 11, 2, [2.5, 4.5, 6.5, 8.5, 10.5]),
        (38, 99, 1, [38, 39, 40]),
        (41, 99, 1, []),
    ],
)
def test_a_zoom_has_whole_points_and_the_loss_that_ended_the_run(tmp_path, first, last, width, generations):
    path = make_up(tmp_path / "run", map(float, range(40)), outcome={"generation": 40, "loss": 40.0})
    with HubStore.existing(path) as store:
        found, points = between(store, first, last, 40, most=8)
    assert (found, [point[:2] for point in points]) == (width, [(at, at) for at in generations])


@pytest.mark.parametrize(
    ("losses", "wanted"),
    [([99, 1, 0], True), ([9, 1, 0], False), ([99, 1, -1], False), ([0], False), ([], False)],
)
def test_a_loss_of_zero_leaves_the_log_scale_on(tmp_path, losses, wanted):
    with HubStore.existing(make_up(tmp_path / "run", losses)) as store:
        assert wants_log_scale(Curve(8).update(store, len(losses))) == wanted


LONG = "The computer under the stairs at numb…"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("", ["liar", "lab-1", "lab-2", "lab-10", "O'Neill", LONG, "a-lab-1", "🐝"]),
        ("LAB 1 ", ["lab-1", "lab-10", "a-lab-1"]),
        ("o’neill", ["O'Neill"]),
        ("oʼneill", ["O'Neill"]),
        ("🐝", ["🐝"]),
        ("Offline", ["liar", "a-lab-1", "🐝"]),
        ("banned", ["liar"]),
        ("The computer under the stairs at number 12", [LONG]),
        ("lab-100", []),
    ],
)
def test_nodes_are_listed_and_found_as_people_expect(tmp_path, text, names):
    members = {volunteer(name): True for name in ("lab-10", "O'Neill", "lab-2", LONG, "lab-1")}
    members |= {volunteer("🐝"): False, volunteer("a-lab-1"): False, volunteer("liar", state="banned"): False}
    with HubStore.existing(make_up(tmp_path / "run", members=members)) as store:
        found = Viewer(store).view(live=True, now=0).select(Selection(text))
    assert [node["name"] for node in found["nodes"]] == names


def test_a_coordinator_that_holds_its_folder_and_writes_nothing_is_stuck(tmp_path):
    with HubStore.existing(path := make_up(tmp_path / "run", [3.0, 2.0])) as store:
        viewer = Viewer(store)
        runs = [viewer.view(True, now).run for now in (0, SILENT_SECONDS - 1, SILENT_SECONDS)]
        extend(path, seconds=0.0)
        runs.append(viewer.view(True, 9 * SILENT_SECONDS).run)
    assert [run["activity"] for run in runs] == ["running", "running", "stuck", "running"]
    assert [run["seconds_left"] for run in runs] == [99_998, 99_998, None, 99_998]


@pytest.mark.parametrize(
    ("losses", "notes", "activity"),
    [
        (3, {"seconds": 10.0}, "running"),
        (3, {"seconds": 11.0}, "late"),
        (3, {"situation": "waiting for nodes"}, "waiting"),
        (3, {"paused": True}, "paused"),
        # Nothing says yet how long a generation should take.
        (0, {"seconds": 3600.0}, "running"),
    ],
)
def test_a_run_that_is_held_up_has_no_pace(tmp_path, losses, notes, activity):
    with HubStore.existing(make_up(tmp_path / "run", [1.0] * losses, **notes)) as store:
        run = Viewer(store).view(True, 0).run
    assert run["activity"] == activity
    assert bool(run["pace"]) == bool(run["seconds_left"]) == (activity == "running" and losses > 0)


def test_a_ban_can_be_found_among_hundreds_of_joins(tmp_path):
    with HubStore.existing(make_up(tmp_path / "run")) as store:
        store.add_events(["liar is banned: it lied", *["lab joined (trusted)", "lab dropped out"] * 300])
        view = Viewer(store).view(True, 0)
    assert len(view.select(Selection())["events"]) == 100
    assert [text for _, text in view.select(Selection(quiet=True))["events"]] == ["liar is banned: it lied"]


def test_a_noisy_run_claims_no_best_loss(tmp_path):
    with HubStore.existing(make_up(tmp_path / "run", [1.0, 2.0], best=[0, 1.0])) as store:
        assert Viewer(store).view(True, 0).run["best"].items() >= {"generation": 0, "loss": 1.0}.items()
        store.db.execute("UPDATE records SET gap = 0.5")
        assert Viewer(store).view(True, 0).run["best"] is None


def test_the_pace_is_that_of_the_current_stage(tmp_path):
    with HubStore.existing(make_up(tmp_path / "run", [1.0] * 6, tunings=[[4, "a change"]])) as store:
        store.db.execute("UPDATE moments SET seconds = 10 * generation WHERE generation >= 4")
        assert Viewer(store).view(True, 0).run["pace"] == {"generations": 0.1, "evaluations": 1}


@pytest.mark.parametrize("hosts_run", [True, False])
@in_loop
async def test_an_error_ends_the_run_only_if_it_is_the_coordinators(tmp_path, hosts_run):
    path = make_up(tmp_path / "run")
    async with aiohttp.ClientSession() as session:
        with folders.claimed(path, folders.RUN_KEY), pytest.raises(UserError):
            async with showing(path, "127.0.0.1:0", hosts_run) as url:
                socket = await session.ws_connect(f"{url}end")
                raise UserError("cannot read /home/private")
        told = [message.json() async for message in socket]
    assert [status["state"] for status in told] == ["failed"] * hosts_run
    assert "private" not in str(told)
