"""The page in a real browser, and all else through which a run is watched."""

import asyncio
import csv
import io
import json
import re
import shutil
import urllib.error
import urllib.request
from xml.etree import ElementTree

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from commands import Shell, free_address, wait_for
from seedswarm.chain.records import Entry, Record
from seedswarm.chain.store import Store
from seedswarm.wire import tls, transport
from seedswarm_coordinator.dashboard.curve import Curve
from support import ROOT

NAME = "=<img src=x onerror=f()>\x1b[2J\x9b;@a[b]"
SHOWN = "=<img src=x onerror=f()> [2J ;@a[b]"
OBJECTIVE = """
import time

class Bowl:
    def initial(self, seed):
        return [1.0] * 20

    def loss(self, params, sample):
        time.sleep(0.002)
        return (params - 9) @ (params - 9) + sample % 100 / 1e3

    def report(self, params):
        return {"<b>first</b> $x$": params[0], "last": params[-1]}
"""
RUN = """
name = "<script>f()</script>"
objective = { use = "bowl.py:Bowl" }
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
        (403, "/status.json", {"Host": "rebound.invalid"}),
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


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_follows_a_live_run(live):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, troubles, urls = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: urls.append(request.url))
        expect.set_options(timeout=60_000)
        page.goto(f"http://{live.address}/", wait_until="commit")
        expect(page.locator("#name")).to_have_text("<script>f()</script>")
        expect(page.locator("#nodes bdi")).to_have_text(["anchor", SHOWN])
        expect(page.locator("#leaders bdi")).to_have_text([SHOWN])
        expect(page.locator("#figure option").first).to_contain_text("<b>first</b> $x$")
        for chart in ("#loss-chart", "#report-chart"):
            expect(page.locator(f"{chart} .scatterlayer .trace").last).to_be_attached()
        expect(page.locator("#generation")).not_to_have_text(page.inner_text("#generation"))
        expect(page.locator("#left")).to_have_text(re.compile(r"[\d.]+ (min|h)"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).not_to_have_css("background-color", light)

        live.shell.run("ban", "run", SHOWN)
        expect(page.locator("#events")).to_contain_text(f"{SHOWN} is banned: the owner banned this node")
        expect(page.locator("#leaders li")).to_have_count(0)
        page.fill("#find", "banned")
        expect(page.locator("#nodes bdi")).to_have_text([SHOWN])
        assert page.locator("img, b, main script, header script").count() == 0
        assert not troubles
        assert all(url.startswith(f"http://{live.address}/") for url in urls)

        live.server.kill()
        expect(page.locator("#lost")).to_be_visible()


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


@pytest.mark.slow
def test_a_run_that_only_compares_shows_its_parameters(shell):
    address = free_address()
    shell.run("simulate", ROOT / "examples/connect4.toml", "--virtual", "--dir", "run")
    shell.start("watch", "run", "--page", address)
    wait_for(
        lambda: (
            "http://" in (shell.folder / "log-1.out").read_text() + (shell.folder / "log-1.err").read_text()
        )
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://{address}/", wait_until="commit")
        expect(page.locator("#report-chart .scatterlayer .trace")).to_be_attached(timeout=60_000)
        expect(page.locator("#report-title")).to_have_text("Parameters")
        expect(page.locator("#figure option")).to_have_count(8)
        expect(page.locator("#losses")).to_be_hidden()
        page.screenshot(path=shell.folder / "page.png")
