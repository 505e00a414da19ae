"""How much of the swarm's speed is of use beside audits."""

import math
import random

from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.scheduling import auditing
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.members import Member, Standing


def test_the_usable_share_is_not_negative_when_one_node_has_all_the_known_speed():
    """So it is after a restart. The swarm's speed is a running sum, which may round to less than that node's."""
    dispatcher = Dispatcher(Judge(Trust()), random.Random(0))
    nodes = [dispatcher.join(Member(name, name, "public", Standing.TRUSTED), 1, 0.01) for name in "abcdefgh"]
    nodes[0].speed, dispatcher.online.speed = 90.0, math.nextafter(90.0, 0)
    assert auditing.usable_share(dispatcher.online, dispatcher.judge) == 0
