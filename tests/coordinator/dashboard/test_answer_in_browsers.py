"""The run's answer in real browsers, as its owner and a stranger see it."""

import math
import re
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.shared.commands import free_address, wait_for
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.store import HubStore
from support import calibrations
from support.pages import PHONE, Tabs, extend, make_up, watched

pytestmark = pytest.mark.xdist_group("page")


def row(page, name):
    return page.locator("#values tr", has=page.get_by_role("rowheader", name=name, exact=True))


def test_an_open_tab_shows_the_values_so_far_and_ends_on_the_answer(shell, tabs):
    shell.write("kettle.py", calibrations.PROGRAM)
    shell.write("run.toml", calibrations.RUN)
    shell.write("hold", "")
    server = shell.serve("--page", address := free_address(), HOLD=str(shell.folder / "hold"))
    shell.invites(server)
    page = tabs.open(f"http://{address}/", charts=False)
    expect(page.locator("#answer-title")).to_have_text("Best values so far")
    expect(page.locator("#verdict")).to_have_text(
        re.compile("Not converged yet. The run ends when the search")
    )
    expect(page.locator("#remarks")).to_contain_text("Standard errors are measured when the run ends")

    (shell.folder / "hold").unlink()
    assert "seedswarm watch run" in server.succeed()
    best = shell.status()["best"]
    expect(page.locator("#lost")).to_contain_text("has closed")
    expect(page.locator("#answer-title")).to_have_text("Best values")
    expect(page.locator("#verdict")).to_contain_text(
        f"Converged. The search can find nothing better: {shell.status()['converged']}"
    )
    value, error = map(float, row(page, "room").locator(".value").text_content().split("±"))
    assert error == pytest.approx(best["stderr"]["room"], rel=0.05)
    assert value == pytest.approx(best["values"]["room"], abs=error / 10) == pytest.approx(21.37, abs=0.3)
    expect(page.locator("#fit-note")).to_contain_text("each of 41 measurements")
    expect(page.locator("#fit-source")).to_have_text(f"at generation {best['generation']}")


def test_watch_shows_ranges_bounds_points_and_failures_on_a_phone(kettle, tabs):
    with watched(kettle, live=False) as url:
        page = tabs.open(url, PHONE, charts=False)
        expect(row(page, "offset")).to_contain_text("on its lower bound")
        expect(row(page, "unused")).to_contain_text("the data does not determine it")
        expect(row(page, "litres")).to_contain_text("fixed")
        expect(row(page, "law").locator(".chosen")).to_have_text("newton")
        expect(row(page, "rate").locator(".ends span")).to_have_text(["0.001", "log scale", "1"])
        place = (
            row(page, "rate").locator(".track").evaluate("(track) => track.style.getPropertyValue('--at')")
        )
        assert float(place.rstrip("%")) == pytest.approx(200 / 3, abs=0.5)
        expect(page.locator("#scatters figcaption bdi")).to_have_text(
            ["law", "offset", "rate", "room", "unused"]
        )
        expect(page.locator("#causes samp")).to_contain_text(["<b>too hot</b> at room="])
        expect(page.locator("#causes li li").first).to_contain_text(re.compile(r"room\s=\s[45]"))
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        area = page.locator("#scatters .area").nth(3)
        area.hover(position={"x": area.bounding_box()["width"] - 2, "y": 1})
        expect(page.locator("#point")).to_contain_text("Failed at law")


def test_a_stranger_learns_what_the_run_is_and_how_to_help_but_no_value(kettle, tabs, tmp_path):
    extend(path := shutil.copytree(kettle, tmp_path / "run"), outcome={})
    tabs.context.route(
        "**/*.json*", lambda to: to.continue_(headers=to.request.headers | {"x-forwarded-for": "a"})
    )
    with watched(path) as url:
        page = tabs.open(url, PHONE, charts=False)
        expect(page.locator("main > :first-child")).to_contain_text("best values of 6 parameters")
        expect(page.locator("#purpose")).to_contain_text("is called a node")
        expect(page.locator("#helping")).to_contain_text("ask the run's owner for an invite")
        expect(page.locator("#hidden-values")).to_be_visible()
        expect(page.locator("#failures")).to_contain_text("Only the run's owner sees why")
        expect(page.locator("#results, #points, #report").filter(visible=True)).to_have_count(0)
        assert not re.search(r"room|newton|too hot|21\.[2-5]", page.locator("main").text_content())


def test_a_report_that_fails_is_not_passed_off_as_current(tmp_path, tabs):
    with HubStore.existing(path := make_up(tmp_path / "run", [1.0] * 200)) as store:
        store.save(Changes(reports={20: {"accuracy": 0.5}, 26: {"accuracy": 0.75}}))
    with watched(path) as url:
        page = tabs.open(url, charts=False)
        expect(page.locator("#figure option")).to_have_text(["accuracy: 0.75"])
        expect(page.locator("#report-note")).to_contain_text("last measured at generation 26")
        extend(path, report_error={"generation": 199, "text": "<i>no disk</i>"})
        expect(page.locator("#report-note")).to_have_text(
            "The report failed at generation 199: <i>no disk</i>. Its last figures are from generation 26."
        )
        expect(page.locator("#figure option")).to_have_text(["accuracy"])
        metrics = page.evaluate("fetch('metrics').then((response) => response.text())")
    assert "accuracy" not in metrics
    assert "seedswarm_report_failing 1" in metrics and "seedswarm_report_generation 26" in metrics


def test_the_page_follows_a_folder_that_is_deleted_and_used_again(kettle, tmp_path, tabs):
    with watched(path := shutil.copytree(kettle, tmp_path / "run"), live=False) as url:
        page = tabs.open(url, charts=False)
        expect(page.locator("#answer")).to_be_visible()
        page.fill("#to", "5")
        shutil.rmtree(path)
        expect(page.locator("#reason")).to_contain_text("its folder is gone")
        assert not path.exists()
        make_up(path, [3.0, 2.0])
        expect(page.locator("#name")).to_have_text("run")
        expect(page.locator("#generation")).to_have_text("2")
        expect(page.locator("#results, #points, #failures").filter(visible=True)).to_have_count(0)
        expect(page.locator("#to")).to_have_value("")
        extend(path, [1.0])
        expect(page.locator("#generation")).to_have_text("3")


def test_a_tap_gives_the_exact_loss_even_where_the_curve_has_means(tmp_path, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be made to act as a phone")
    losses, tabs = [math.pi / (at + 1) for at in range(3000)], Tabs(browser, has_touch=True, is_mobile=True)
    with watched(make_up(tmp_path / "run", losses)) as url, tabs.context:
        page = tabs.open(url, PHONE)
        (area := page.locator("#loss-chart .nsewdrag")).scroll_into_view_if_needed()
        box = area.bounding_box()
        page.touchscreen.tap(box["x"] + 0.4 * box["width"], box["y"] + 10)
        said = wait_for(lambda: re.fullmatch(r"generation ([\d,]+): (.+)", page.text_content("#loss-tap")))
    generation = int(said[1].replace(",", ""))
    assert generation == pytest.approx(1200, abs=30) and float(said[2]) == losses[generation]
    assert not tabs.errors
