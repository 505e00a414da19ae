"""The page, used in real browsers as an owner and a volunteer would."""

import math
import re
import signal

import pytest
from playwright.sync_api import expect

from benchmarks.shared.commands import free_address, wait_for
from support import ROOT, run_text
from support.pages import OBJECTIVE, PHONE, extend, make_up, volunteer, watched

NAME = "=<img src=x onerror=f()>"
RUN = """
name = "<script>f()</script>"
description = "For <b>science</b>"
objective = { use = "bowl.py:Bowl" }
stop = { generations = %d }
"""
# Automated tabs are never hidden. This one is worse off than a real one, whose timers run once a minute.
BACKGROUND = 'Object.defineProperty(document, "hidden", { value: true }); window.setTimeout = () => 0;'
NO_SOCKETS = 'window.WebSocket = class extends WebSocket { constructor(url) { super(url + "-refused"); } };'
LINE = "(id) => { const { x, y, text } = document.getElementById(id).data?.at(-1) ?? {}; return { x, y, text }; }"

pytestmark = pytest.mark.xdist_group("page")


def serve(shell, generations, *words, address=None):
    shell.write("bowl.py", OBJECTIVE)
    shell.write("run.toml", RUN % generations)
    server = shell.serve("--page", address := address or free_address(), "--workers", 1, *words)
    return server, shell.invites(server)[0], f"http://{address}/"


def join(shell, invite, folder, name):
    return shell.join(invite, folder, "--name", name, "--objective", "bowl.py:Bowl")


def three_viewers(tabs, url, charts):
    """A page in front, one in the background, and one behind a proxy that passes no WebSockets."""
    scripts = "", BACKGROUND, NO_SOCKETS
    return [tabs.open(url, script=script, charts=charts and not script) for script in scripts]


def expect_state(page, state):
    expect(page.locator("#state")).to_have_text(state)
    expect(page).to_have_title(re.compile(f"^{state} · "))


def line(page, chart="loss-chart"):
    return page.evaluate(LINE, chart)


@pytest.mark.slow
def test_a_run_waits_and_then_finishes_under_three_viewers(shell, tabs):
    server, invite, url = serve(shell, 20, "--wait-for", 2)
    join(shell, invite, "a", NAME)
    front, *others = three_viewers(tabs, url, charts=True)
    expect_state(front, "waiting, 1 of 2 volunteers")
    expect(front.locator("#online")).to_have_text("1")
    expect(front.locator("#no-loss")).to_be_visible()
    expect(front.locator("#loss-chart")).to_be_hidden()
    expect(front.locator("#left, #pace")).to_have_count(0)
    expect(front.locator("#name")).to_have_text("<script>f()</script>")
    expect(front.locator("#description")).to_have_text("For <b>science</b>")
    expect(front.locator("#nodes bdi")).to_have_text(["anchor", NAME])
    front.fill("#find", "img")
    expect(front.locator("#nodes bdi")).to_have_text([NAME])

    wordy = join(shell, invite, "b", "The computer under the stairs at number 12")
    server.succeed()
    assert 'shown as "The computer under the stairs at numb…"' in wordy.err
    expect(others[0].locator("#nodes")).to_contain_text("The computer under the stairs at numb…")
    for page in (front, *others):
        expect_state(page, "finished")
        expect(page.locator("#generation")).to_have_text("20")
        expect(page.locator("#events")).to_contain_text("finished: reached 20 generations")
    expect(front.locator("#lost")).to_contain_text("has closed")
    expect(front.locator("#nodes bdi")).to_have_text([NAME])
    expect(front.locator("#tiles dt + dd")).to_have_text([re.compile(r"^\d")] * 6)
    expect(front.locator("#figure option").first).to_contain_text("<b>first</b> $x$")
    wait_for(lambda: line(front)["x"] == list(range(21)) and line(front, "report-chart")["x"][-1] == 20)
    assert front.locator("img, b, main script, header script").count() == 0
    loaded = front.evaluate("performance.getEntriesByType('resource').map(({ name }) => name)")
    assert loaded and all(name.startswith(url) for name in loaded)


@pytest.mark.slow
def test_a_run_fails_under_three_viewers(shell, tabs):
    server, _, url = serve(shell, 100_000)
    viewers = three_viewers(tabs, url, charts=False)
    expect_state(viewers[0], "running")
    expect(viewers[0].locator("#left")).to_have_text(re.compile(r"[\d.]+ (min|h)"))
    shell.write("fail", "")
    assert server.wait() == 1
    for page in viewers:
        expect_state(page, "failed")
        expect(page.locator("#reason")).to_contain_text("the licence has run out")
        expect(page.locator("#left, #pace")).to_have_count(0)


@pytest.mark.slow
def test_the_page_follows_a_run_through_its_troubles(shell, tabs):
    server, invite, url = serve(shell, 100_000, address=(address := free_address()))
    page, background = tabs.open(url), tabs.open(url, script=BACKGROUND, charts=False)
    join(shell, invite, "a", NAME)
    expect(page.locator("#leaders bdi")).to_have_text([NAME])
    shell.run("ban", "run", NAME)
    expect(page.locator("#events")).to_contain_text(f"{NAME} is banned: the owner banned this node")
    expect(page.locator("#leaders li")).to_have_count(0)
    expect(page.locator("#events")).to_contain_text("joined")
    page.uncheck("#routine")
    expect(page.locator("#events")).not_to_contain_text(re.compile("joined|now trusted"))

    for begin, state, end in [
        (lambda: shell.run("pause", "run"), "paused", lambda: shell.run("resume", "run")),
        (lambda: shell.write("hold", ""), "late", (shell.folder / "hold").unlink),
        (lambda: server.signal_all(signal.SIGSTOP), "no contact", lambda: server.signal_all(signal.SIGCONT)),
    ]:
        begin()
        expect_state(page, state)
        expect(page.locator("#left, #pace")).to_have_count(0)
        end()
        expect_state(page, "running")
        expect(page.locator("#left, #pace")).to_have_count(2)

    server.process.send_signal(signal.SIGINT)
    server.wait()
    expect_state(page, "stopped")
    expect_state(background, "stopped")

    stopped_at = shell.status()["generation"]
    shell.write("run.toml", RUN % 100_000 + "strategy = { population = 8 }")
    server = shell.serve("--page", address, "--workers", 1, "--amend")
    expect_state(page, "running")
    for event in ("paused", "resumed", "a new stage begins: strategy.population", "restarted at generation"):
        expect(page.locator("#events")).to_contain_text(event)
    expect(page.locator("#stages li")).to_contain_text(["strategy.population"])
    expect(page.locator("#loss-chart .annotation")).to_have_text(["stage 2"])
    (marked,) = page.evaluate("document.getElementById('loss-chart').layout.shapes.map(({ x0 }) => x0)")
    assert stopped_at <= marked == shell.status()["stages"][0]["generation"] <= stopped_at + 1

    background = tabs.open(url, script=BACKGROUND, charts=False)
    server.kill()
    expect_state(page, "no contact")
    expect_state(background, "no contact")


@pytest.mark.slow
def test_a_zoom_fetches_exact_losses_and_survives_updates(tmp_path, tabs):
    losses = [math.pi / (at + 1) + at % 2 / 1e4 for at in range(3100)]
    with watched(make_up(tmp_path / "run", losses[:3000])) as url:
        page = tabs.open(url)
        expect(page.locator("#curve-note")).to_contain_text("each 8 generations")
        assert line(page)["text"][112].startswith("generations 896 to 903<br>mean")

        box = page.locator("#loss-chart .nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 0.3 * box["width"], middle := box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.4 * box["width"], middle, steps=3)
        page.mouse.up()
        expect(page.locator("#curve-note")).to_have_text("")
        first, last = (int(page.input_value(field)) for field in ("#from", "#to"))
        assert (first, last) == pytest.approx((900, 1200), abs=10)
        zoomed = line(page)
        assert (zoomed["x"], zoomed["y"]) == (list(range(first, last + 1)), losses[first : last + 1])
        assert zoomed["text"][0] == f"generation {first}: {losses[first]}"

        extend(tmp_path / "run", losses[3000:3050])
        expect(page.locator("#generation")).to_have_text("3,050")
        assert line(page) == zoomed

        page.fill("#to", "")
        page.fill("#from", "3000")
        page.press("#from", "Enter")
        extend(tmp_path / "run", losses[3050:])
        wait_for(lambda: line(page)["y"] == losses[3000:])
        page.click("#whole")
        expect(page.locator("#curve-note")).to_contain_text("each 8 generations")


@pytest.mark.slow
def test_the_axis_suits_the_loss_and_can_be_chosen(tmp_path, tabs):
    def axis():
        return page.evaluate("document.getElementById('loss-chart').layout.yaxis.type")

    with watched(make_up(tmp_path / "run", [10.0**-at for at in range(8)] + [0.0])) as url:
        page = tabs.open(url)
        expect(page.locator("#curve-note")).to_have_text("▼ is 0 or less")
        assert axis() == "log" and 0 < line(page)["y"][-1] < 1e-7

        losses = [0.5**at - 100 for at in range(20)]
        ending = {"generation": 29, "reason": "reached a loss", "loss": -99.9999993, "failed": False}
        extend(tmp_path / "run", losses, outcome=ending)
        expect(page.locator("#loss")).to_have_text("-99.999999")
        page.select_option("#scale", "linear")
        assert axis() == "linear" and line(page)["y"][9:] == [*losses, -99.9999993]
        page.select_option("#scale", "gap")
        assert axis() == "log" and line(page)["y"][9:-1] == [loss + 99.9999993 for loss in losses]


def test_a_volunteer_finds_its_rank_on_a_phone(tmp_path, tabs):
    members = {volunteer(f"lab-{n}", 1000 * n): n > 20 for n in range(1, 28)}
    members |= {volunteer("Zoë's laptop", 3500): True, volunteer("W" * 37 + "…", 90_000): False}
    members |= {
        volunteer(state, state=state): state != "banned" for state in ("anchor", "banned", "probation")
    }
    with watched(make_up(tmp_path / "run", [3.0, 2.0], members), live=True) as url:
        page = tabs.open(url, PHONE, charts=False)
        expect(page.locator("#online")).to_have_text("9")
        expect(page.locator("#online + dd")).to_have_text("8 trusted, 1 on probation, plus 1 anchor")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        page.click("#find-rank")
        page.keyboard.type("zoe’s laptop ")
        for _ in ("typed", "bookmarked"):
            expect(page.locator("#nodes bdi")).to_have_text(["Zoë's laptop"])
            expect(page.get_by_text("rank 26 of 29, with 3,500 checked")).to_be_visible()
            page.reload(wait_until="commit")
        expect(page.locator("#find")).to_have_value("zoe’s laptop ")
        page.fill("#find", "nobody")
        expect(page.locator("#shown")).to_have_text("No node matches “nobody”.")


CONTRASTS = """() => [...document.querySelectorAll(".pill")].flatMap((pill) => {
    const paint = new OffscreenCanvas(1, 1).getContext("2d");
    const luminance = (...layers) => {
        for (const layer of layers) { paint.fillStyle = layer; paint.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const own = getComputedStyle(pill);
    return ["--page", "--card"].map((ground) => {
        const ratio = luminance(own.color) / luminance(own.getPropertyValue(ground), own.backgroundColor);
        return Math.max(ratio, 1 / ratio);
    });
})"""


def test_the_state_labels_can_be_read_in_both_themes(tmp_path, tabs, browser):
    members = {volunteer(state, state=state): True for state in ("anchor", "trusted", "banned", "probation")}
    with watched(make_up(tmp_path / "run", members=members), live=False) as url:
        page, grounds = tabs.open(url, charts=False), set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert len(contrasts := page.evaluate(CONTRASTS)) == 10 and min(contrasts) >= 4.5
    # Firefox keeps the theme that it was started with.
    assert len(grounds) == (2 if browser.browser_type.name == "chromium" else 1)


@pytest.mark.slow
def test_virtual_time_is_called_so_until_the_run_is_really_served(shell, tabs):
    shell.write("run.toml", run_text(3))
    shell.run("simulate", "run.toml", "--virtual", "--dir", "run")
    assert "virtual time" in shell.run("status", "run")
    with watched(shell.folder / "run", live=False) as url:
        expect(tabs.open(url, charts=False).get_by_text("Virtual time at work")).to_be_visible()
    shell.write("run.toml", run_text(4))
    shell.serve().succeed()
    assert shell.status()["virtual"] is False


@pytest.mark.slow
def test_a_run_without_nodes_shows_no_pace(shell, tabs):
    address = free_address()
    shell.write("run.toml", run_text(100_000, objective="dimensions = 40, wait = 0.002"))
    server = shell.serve("--page", address, "--no-anchor")
    anchor = shell.join(shell.invites(server)[-1], "far")
    page = tabs.open(f"http://{address}/")
    expect(page.locator("#pace")).to_be_visible()
    anchor.signal_all(signal.SIGINT)
    expect_state(page, "waiting for nodes")
    expect(page.locator("#left, #pace")).to_have_count(0)


@pytest.mark.slow
def test_a_run_that_only_compares_shows_its_parameters(shell, tabs):
    shell.run("simulate", ROOT / "examples/connect4.toml", "--virtual", "--dir", "run")
    watch = shell.start("watch", "run", "--page", shell.address)
    wait_for(lambda: "http://" in watch.err)
    page = tabs.open(f"http://{shell.address}/")
    expect(page.locator("#report-chart .scatterlayer .trace")).to_be_attached()
    expect(page.locator("#report-title")).to_have_text("Parameters")
    expect(page.locator("#figure option")).to_have_count(8)
    expect(page.locator("#losses")).to_be_hidden()
