"""The nodes that share the history, each at an address that has proved to be its own."""

from __future__ import annotations

import random
from collections.abc import Iterable

from seedswarm.hub.sessions import Session
from seedswarm.limits import MAX_PEERS
from seedswarm.wire.scopes import in_scope

# Looking at more would make each join cost more as the swarm grows.
CANDIDATES = 4 * MAX_PEERS


class PeerDirectory:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._sharers: dict[Session, None] = {}

    def add(self, sharer: Session, sessions: Iterable[Session]) -> None:
        """Nodes that know few peers are told of it, in case the coordinator goes."""
        self._sharers[sharer] = None
        for session in sessions:
            if session.peers_told < MAX_PEERS and _suits(sharer, session):
                session.introduce(sharer.shared_at)

    def remove(self, session: Session) -> None:
        self._sharers.pop(session, None)

    def choose(self, session: Session) -> list[str]:
        """A few at random, those with the whole history and some trust first."""
        some = self._rng.sample(list(self._sharers), min(CANDIDATES, len(self._sharers)))
        some.sort(key=lambda sharer: (not sharer.live, not (sharer.member and sharer.member.counts)))
        addresses = [sharer.shared_at for sharer in some if _suits(sharer, session)][:MAX_PEERS]
        session.welcomed_with(addresses)
        return addresses


def _suits(sharer: Session, session: Session) -> bool:
    return sharer is not session and in_scope(sharer.shared_at, session.host)
