"""What a volunteer meets in a tab: coming and going, a changing run, and links that do not work."""

import re
from base64 import b64decode

import pytest
from playwright.sync_api import expect

from benchmarks.shared.commands import wait_for
from benchmarks.shared.proxies import counting
from benchmarks.shared.tab_driver import Tab
from support import run_text
from support.pages import PHONE

BOWL = """
import time

class Bowl:
    def initial(self, seed):
        return [1.0] * 10

    def loss(self, params, sample):
        time.sleep(0.01)
        return (params - 9) @ (params - 9) + sample % 7
"""
STORY = '<img src=x onerror="document.title = 1"> & a bowl'
RUN = run_text(None, "population = 8", 'use = "bowl.py:Bowl"', f"description = '{STORY}'")


@pytest.fixture
def served(shell, owner):
    shell.write("bowl.py", BOWL)
    shell.write("run.toml", RUN)
    return owner.serve()


def requests_of(tab):
    """The paths that a tab fetches from now on."""
    paths = []
    tab.page.context.on("request", lambda request: paths.append(request.url))
    return paths


def large(paths):
    return [path for path in paths if re.search("/runtime/|/kit$", path)]


def volunteers(shell):
    return [node["name"] for node in shell.status()["nodes"] if node["state"] != "anchor"]


@pytest.mark.slow
def test_a_browser_is_one_member_through_a_reload_a_second_tab_and_a_closed_one(
    shell, owner, served, browser
):
    tab = owner.tab(browser)
    fetched = requests_of(tab)
    tab.reload()
    assert tab.text("description") == STORY and tab.text("kit-files") == "bowl.py"
    assert re.search(r"Python for the browser \(1\d\.?\d? MB\) and the run's files", tab.text("download"))
    assert (tab.state, large(fetched), tab.page.workers, volunteers(shell)) == ("ready", [], [], [])

    # By the keyboard alone.
    tab.page.get_by_label("Your name").focus()
    tab.page.keyboard.type("café <b>\n")
    tab.evaluate_more()
    expect(tab.page.locator("#standing")).to_have_text("trusted")
    expect(tab.page.locator("#rank")).to_have_text("1 of 1")
    assert len(large(fetched)) == 8 and not [
        path for path in fetched if owner.link.partition("#")[2][64:] in path
    ]
    tab.press("Pause").reach("paused")
    wait_for(lambda: "café <b> left" in served.err)
    assert len(tab.page.frames) == 1
    made, generation = tab.evaluations, int(tab.text("generation").replace(",", ""))

    fetched.clear()
    assert "Welcome back" in tab.reload().text("message") and "has all that it needs" in tab.text("download")
    kept = tab.page.evaluate(
        """async (run) => (await (await import("./storage.js")).read("folders", [run, "chain.db"])).toBase64()""",
        owner.link.partition("#")[2][:64],
    )
    (shell.folder / "kept").mkdir()
    (shell.folder / "kept/chain.db").write_bytes(b64decode(kept))
    assert shell.status("kept")["generation"] == generation > 0
    assert tab.start().evaluate_more().evaluations > made

    second = Tab(tab.page.context, owner.link).start()
    tab.reach("in another tab")
    assert second.evaluate_more().evaluations > tab.evaluations
    assert (volunteers(shell), large(fetched)) == (["café <b>"], [])

    second.page.close()
    wait_for(lambda: "café <b> dropped out" in served.err)
    shell.wait_generations(5)
    assert tab.errors == second.errors == []


@pytest.mark.slow
def test_a_tab_follows_a_restart_and_an_amendment_asks_before_new_code_and_stops_at_a_ban(
    shell, owner, served, browser
):
    tab = owner.tab(browser).start("kiosk").evaluate_more()
    served.kill()
    tab.reach("reconnecting")
    owner.serve()
    tab.evaluate_more()

    # These settings need a new stage, and no new code.
    owner.stop()
    shell.write("run.toml", RUN.replace("gradient", "vote"))
    server = owner.serve("--amend")
    wait_for(lambda: "kiosk joined" in server.err)
    tab.evaluate_more()
    assert len(shell.status()["stages"]) == 1

    owner.stop()
    shell.write("bowl.py", BOWL.replace("- 9", "- 5"))
    fetched = requests_of(tab)
    server = owner.serve("--amend")
    tab.reach("new code")
    shell.wait_generations(3)
    assert (large(fetched), len(tab.page.frames), "kiosk joined" in server.err) == ([], 1, False)
    tab.page.get_by_role("button", name="Start").dblclick()
    tab.evaluate_more()
    assert large(fetched) == [f"http://{owner.page}/kit"] and volunteers(shell) == ["kiosk"]

    shell.run("revoke", "run", "public", "--ban")
    assert "was revoked, and this browser is banned" in tab.reach("banned").text("message")
    assert (len(tab.page.frames), tab.errors) == (1, [])
    for part in ("#action", "#standing"):
        expect(tab.page.locator(part)).to_be_hidden()


@pytest.mark.slow
def test_links_that_do_not_work_say_why_before_anything_is_downloaded(shell, owner, served, browser):
    context = browser.new_context(viewport=PHONE)
    page, _, fragment = owner.link.partition("#")
    flipped = "".join(f"{15 - int(digit, 16):x}" for digit in fragment)
    lapsed = shell.run("invite", "run", "--link", "--name", "brief", "--expires", "1s").strip()
    withdrawn = shell.run("invite", "run", "--link", "--name", "club").strip()
    waiting = Tab(context, withdrawn)
    shell.run("revoke", "run", "club")
    for link, said in {
        owner.link[:-9]: "damaged or cut short",
        page: "damaged or cut short",
        f"{page}#{flipped[:64]}{fragment[64:]}": "for another run",
        f"{page}#{fragment[:64]}{flipped[64:]}": "does not know this link",
        lapsed: "has expired",
        withdrawn: "has revoked this link",
    }.items():
        tab = Tab(context, link)
        assert said in tab.text("message") and not tab.text("kit-files")
        expect(tab.page.locator("#action")).to_be_hidden()
    fetched = requests_of(waiting)
    waiting.press("Start").reach("revoked")
    assert large(fetched) == []

    # A chat program may add to a link, or change its case.
    tab = Tab(context, f"{page}#{fragment.upper()}).")
    assert tab.state == "ready"
    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_runs_page_offers_the_link_only_while_it_is_published(shell, owner, served, browser):
    page = browser.new_page()
    page.route("**/plotly.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
    page.goto(f"http://{owner.page}/")
    offer = page.get_by_role("link", name="Help with this run")
    expect(page.locator("#generation")).to_be_visible()
    expect(offer).to_be_hidden()
    assert owner.link[-32:] not in page.request.get(f"http://{owner.page}/status.json").text()

    for withdrawal in (("invite", "run", "--link", "--no-publish"), ("revoke", "run", "open")):
        link = shell.run("invite", "run", "--link", "--name", "open", "--publish").strip()
        expect(offer).to_be_visible()
        assert offer.evaluate("element => element.href") == link
        shell.run(*withdrawal)
        expect(offer).to_be_hidden()
    assert link[-32:] not in page.request.get(f"http://{owner.page}/status.json").text()


@pytest.mark.slow
def test_a_tab_says_that_the_run_waits_for_its_first_anchor(shell, owner, browser):
    shell.write("run.toml", run_text(None, objective="wait = 0.01"))
    server = owner.serve("--no-anchor")
    tab = owner.tab(browser).start().reach("waiting")
    assert "waits for one of the owner's machines" in tab.text("detail")
    shell.join(shell.invites(server)[1], "anchor")
    tab.evaluate_more()


@pytest.mark.slow
def test_a_tab_gives_up_a_link_that_has_gone_silent(shell, owner, served, browser):
    with counting(owner.page) as proxy:
        tab = (
            Tab(browser.new_context(), owner.link.replace(owner.page, proxy.address)).start().evaluate_more()
        )
        proxy.black_hole()
        tab.reach("reconnecting")
        proxy.heal()
        tab.evaluate_more()


@pytest.mark.slow
def test_a_tab_that_has_not_started_hears_that_the_run_has_finished(shell, owner, browser):
    shell.write("run.toml", run_text(5))
    server = owner.serve("--wait-for", 1)
    tab = owner.tab(browser)
    shell.join(shell.invites(server)[0], "node").succeed()
    expect(tab.page.locator("#state")).to_have_text("finished")
    assert tab.text("detail") == "It reached 5 generations."
