"""How a node recovers: the decisions alone, and carried out in virtual time."""

import errno
import random
import sqlite3
from pathlib import Path

import pytest

from benchmarks.shared.sphere_swarms import run_to
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.conversation import TryLaterError
from seedswarm.core.errors import BannedError, LostError, ProtocolError, UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.keys import Key
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_node import recovery
from seedswarm_node.recovery import ConflictError, OtherRunError, Recovery
from support import alone, run_text

KEY = Key(bytes(32))
RESTORED = Lineage().restored(KEY, 5, 30)


def attempts(error, is_member=True, stays=False):
    """How often a node tries again after the same error, up to 20, and what it then stops with."""
    node = Recovery(Path("folder"), is_member, random.Random(0), 0)
    node.stays = stays
    for count in range(20):
        try:
            node.failed(error)
        except Exception as ending:
            return count, type(ending)
    return 20, None


@pytest.mark.parametrize(
    ("error", "node", "outcome"),
    [
        (LostError("gone"), {}, (20, None)),
        (TryLaterError("busy"), {}, (20, None)),
        (ProtocolError("nonsense"), {}, (20, None)),
        (OSError(errno.ENOSPC, "full"), {}, (20, None)),
        (OSError(errno.EACCES, "denied"), {}, (4, UserError)),
        (sqlite3.DatabaseError("malformed"), {}, (4, UserError)),
        (OtherRunError("other"), {}, (20, None)),
        (OtherRunError("other"), {"stays": True}, (0, OtherRunError)),
        (OtherRunError("other"), {"is_member": False, "stays": True}, (0, UserError)),
        (BannedError("banned"), {}, (0, BannedError)),
        (KeyError("ours"), {}, (0, KeyError)),
    ],
)
def test_which_errors_are_tried_again(error, node, outcome):
    assert attempts(error, **node) == outcome


def test_a_complaint_is_made_once_and_peers_are_asked_once_in_an_outage():
    node = Recovery(Path(), True, random.Random(0), 0)
    assert [node.failed(LostError(text)).complaint for text in "aab"] == ["a", "", "b"]
    assert [node.turns_to_peers(["peer"], now) for now in (5, 11, 30)] == [False, True, False]
    node.disconnected(40)
    assert [node.turns_to_peers(*asked) for asked in (([], 60), (["peer"], 60))] == [False, True]


@pytest.mark.parametrize(
    ("own", "generation", "theirs", "kept"),
    [
        (Lineage(), 50, Lineage(), None),
        (RESTORED, 50, Lineage(), None),
        (Lineage(), 20, RESTORED, 20),
        (Lineage(), 50, RESTORED, 30),
        (RESTORED, 50, RESTORED.restored(KEY, 6, 40), 40),
    ],
)
def test_what_is_kept_after_a_restore(own, generation, theirs, kept):
    assert recovery.kept_after_restore(own, generation, theirs) == kept


def test_two_restores_in_one_epoch_are_a_conflict():
    with pytest.raises(ConflictError):
        recovery.kept_after_restore(RESTORED, 50, Lineage().restored(KEY, 5, 31))


def stale_swarm(restored):
    """The coordinator comes back with 10 of the 20 generations that its nodes hold."""
    swarm = VirtualSwarm(RunFile.parse(run_text(30)), Scenario((Group(nodes=3),)))
    run_to(swarm, 21)
    folder = swarm.coordinator.folder
    swarm.coordinator.crash(silently=False)
    folder.store.cut(10)
    if restored:
        folder.store.set_notes(lineage=Lineage().restored(folder.key, 5, 10).data.hex())
    swarm.coordinator.start()
    return swarm


def test_simulated_nodes_tell_a_stale_coordinator_so():
    with pytest.raises(
        UserError, match=r"stale copy of the run: it ends at generation 10, and .* holds generation 2\d"
    ):
        stale_swarm(restored=False).run(1000)


def test_simulated_nodes_roll_back_to_a_restore():
    swarm = stale_swarm(restored=True)
    assert swarm.run(1000)
    result = swarm.result()
    assert [(result["head"], node["digest"]) for node in result["nodes"]] == [alone(run_text(30))] * 4
