"""Tables that release 0.3.0 accepted, and that a new run reads otherwise."""

from seedswarm.objectives.builtin.supervised.classify import Classify
from seedswarm.upgrade.objectives import make_as_stored

NUMBERED = "a;b;k\n(1);(2);(3)\n9;(2);y\n7;6;x\n6;9;y\n"
# What release 0.3.0 made of it, with the row under the header as an example.
RELEASED_DIGEST = "d8f81a77bd93c8705e859c31675836574c2162bb392936343e5e009e7d7c4ed5"


def test_a_stage_keeps_a_row_under_the_header_that_is_now_skipped(tmp_path, caplog):
    (tmp_path / "table.csv").write_text(NUMBERED)
    keys = {"data": str(tmp_path / "table.csv"), "target": "k", "categories": ["a", "b", "k"]}
    known = {"data": RELEASED_DIGEST}
    assert make_as_stored("classify", {}, Classify, keys).digests() != known
    assert make_as_stored("classify", known, Classify, keys).digests() == known
    assert "as an earlier release did" in caplog.text
