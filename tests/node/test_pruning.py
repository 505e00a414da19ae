"""The folders that `join --stay` leaves behind."""

import os
from contextlib import ExitStack

from seedswarm_node.folder import NodeFolder
from seedswarm_node.replica.divergence import EVIDENCE_FILE


def test_only_the_latest_runs_are_kept_and_those_that_matter(tmp_path):
    runs = tmp_path / "node/runs"
    with ExitStack() as stack:
        home = stack.enter_context(NodeFolder.claim(tmp_path / "node", bytes(32)))
        (runs / "mine").mkdir(parents=True)
        # Run 5 is entered again, which makes it one of the latest.
        for moment, number in enumerate([1, 2, 3, 4, 5, 6, 7, 5, 8, 9]):
            with ExitStack() as brief:
                folder = (stack if number == 1 else brief).enter_context(home.successor(bytes([number]) * 32))
                os.utime(folder.path / "node.key", (moment, moment))
                if name := {2: EVIDENCE_FILE, 3: "before-restore-7.db"}.get(number):
                    (folder.path / name).touch()
                if number == 4:
                    folder.store.set_notes(invite="as `join` remembers it")
        assert sorted(path.name[:2] for path in runs.iterdir()) == [
            "01",
            "02",
            "03",
            "04",
            "05",
            "08",
            "09",
            "mi",
        ]
    assert (tmp_path / "node/chain.db").exists()
