"""Holds the tables and the example of docs/reference/scenarios.md to the simulator."""

import re
import tomllib

import pytest

from seedswarm_harness import liars
from seedswarm_harness.links import PRESETS, Lane, Link
from seedswarm_harness.scenario import Group, Machine, Scenario, _TopLevel
from support import ROOT, blocks

PAGE = (ROOT / "docs/reference/scenarios.md").read_text("utf-8")


def rows_after(words):
    """The cells of the first table that follows some words, without its header or any backticks."""
    table = re.search(r"(^\|.*\n)+", PAGE[PAGE.index(words) :], re.MULTILINE)[0]
    return [line.replace("`", "").strip("| ").split(" | ") for line in table.splitlines()[2:]]


@pytest.mark.parametrize(
    ("words", "settings", "own_tables"),
    [
        ("at the top of the file", _TopLevel, {"anchor", "group"}),
        ("Each `[[group]]` table", Group, set()),
        ("an `[anchor]` table", Machine, set()),
        ("A value applies in both directions", Lane, set()),
    ],
    ids=["top", "group", "anchor", "link"],
)
def test_a_table_has_every_key_with_its_default(words, settings, own_tables):
    shown = {
        key: None if default == "none" else tomllib.loads(f"value = {default}")["value"]
        for key, default, _ in rows_after(words)
    }
    fields = settings.model_fields
    assert shown == {key: fields[key].default for key in fields.keys() - own_tables}


def test_the_table_of_presets_gives_each_one_in_full():
    shown = {}
    for name, up, down, latency, jitter, faults in rows_after("the name of a preset"):
        up_kbps, down_kbps = (text.replace(",", "").replace("unlimited", "none") for text in (up, down))
        values = [
            f"up.bandwidth_kbps={up_kbps}",
            f"down.bandwidth_kbps={down_kbps}",
            f"latency_ms={latency}",
            f"jitter_ms={jitter}",
        ]
        shown[name] = Link.parse(",".join(values if faults == "none" else [*values, faults]))
    assert shown == PRESETS


def test_every_kind_of_liar_is_listed():
    assert sorted(kind for kind, _ in rows_after("## Liars")) == sorted(liars.KINDS)


def test_the_example_is_a_scenario_of_six_desktops_and_three_laptops():
    (text,) = blocks("docs/reference/scenarios.md", "toml")
    groups = Scenario.parse(text).groups
    assert [(group.name, group.nodes) for group in groups] == [("desktop", 6), ("laptop", 3)]
