"""The coordinator's list of peers, each at an address that has proved to be its own."""

from __future__ import annotations

import random
from collections.abc import Iterable

from seedswarm.core.limits import MAX_PEERS
from seedswarm.network.scopes import in_scope
from seedswarm_coordinator.hub.sessions import Session

# The peers sampled for one joiner. More would make each join cost more as the swarm grows.
CANDIDATES = 4 * MAX_PEERS


class PeerDirectory:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._peers: dict[Session, None] = {}

    def add(self, peer: Session, sessions: Iterable[Session]) -> None:
        """List a peer, and tell the nodes that know few peers about it, in case the coordinator goes."""
        self._peers[peer] = None
        for session in sessions:
            if session.peers_told < MAX_PEERS and _suits(peer, session):
                session.introduce(peer.shared_at)

    def remove(self, session: Session) -> None:
        self._peers.pop(session, None)

    def choose(self, session: Session) -> list[str]:
        """Pick a few peers' addresses at random, preferring those with the whole history and some trust."""
        some = self._rng.sample(list(self._peers), min(CANDIDATES, len(self._peers)))
        some.sort(key=lambda peer: (not peer.live, not (peer.member and peer.member.counts)))
        addresses = [peer.shared_at for peer in some if _suits(peer, session)][:MAX_PEERS]
        session.welcomed_with(addresses)
        return addresses


def _suits(peer: Session, session: Session) -> bool:
    return peer is not session and in_scope(peer.shared_at, session.host)
