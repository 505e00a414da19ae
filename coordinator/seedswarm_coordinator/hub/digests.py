"""Compares nodes' parameter digests with an anchor's. One that differs is damaged, not dishonest."""

from __future__ import annotations

from seedswarm_coordinator.hub.sessions import Session


class DigestCheck:
    """Finds the nodes whose digest differs from an anchor's, at the latest generation that was asked for."""

    def __init__(self) -> None:
        self._generation = 0
        self._anchors: bytes | None = None
        self._waiting: dict[Session, bytes] = {}

    def differing(self, session: Session | None, generation: int, digest: bytes) -> list[Session]:
        """Take a session's digest, or with no session an anchor's. Returns the sessions now known to differ."""
        if generation < self._generation:
            return []
        if generation > self._generation:
            self._generation, self._anchors, self._waiting = generation, None, {}
        if session:
            self._waiting[session] = digest
        elif self._anchors is None:
            self._anchors = digest
        if self._anchors is None:
            return []
        waiting, self._waiting = self._waiting, {}
        return [other for other, theirs in waiting.items() if theirs != self._anchors]
