"""A hub's database: the chain, with members, invites and the owner's orders beside it."""

from __future__ import annotations

import json
import math
import time
from typing import TYPE_CHECKING

from seedswarm.core.limits import MAX_EVENTS
from seedswarm.storage.store import Store
from seedswarm_coordinator.hub.controls import Controls, Order, Terms
from seedswarm_coordinator.hub.evaluation_store import EvaluationStore
from seedswarm_coordinator.hub.member_rows import read_members
from seedswarm_coordinator.trust.members import Member, Standing

if TYPE_CHECKING:
    from seedswarm_coordinator.hub.output import Changes


class HubStore(Store):
    """Reads and writes a hub's members, invites, orders, events and reports, as well as its chain.

    The owner's commands write `invites`, `orders` and the notes `paused`, `vouched` and `confirmed`. The hub writes
    all else.
    """

    # A record that nodes have seen must survive a power cut.
    synchronous = "FULL"

    @property
    def evaluations(self) -> EvaluationStore:
        return EvaluationStore(self.db)

    def save(self, changes: Changes) -> None:
        with self.transaction():
            self.append(changes.entries)
            if changes.signs:
                self.set_notes(signed_at=time.time())
            self.evaluations.save(changes)
            self.add_digests(changes.digests)
            self.set_notes(**changes.notes)
            self._put_members(changes.members)
            self.db.executemany("REPLACE INTO moments VALUES (?, ?, ?)", changes.moments)
            reports = [(generation, json.dumps(figures)) for generation, figures in changes.reports.items()]
            self.db.executemany("REPLACE INTO reports VALUES (?, ?)", reports)
            if changes.events:
                self.add_events(changes.events)

    def add_events(self, lines: list[str]) -> None:
        self.db.executemany("INSERT INTO events VALUES (NULL, ?, ?)", [(time.time(), line) for line in lines])
        self.db.execute("DELETE FROM events WHERE number <= last_insert_rowid() - ?", (MAX_EVENTS,))

    def events(self) -> list[tuple[float, str]]:
        """The lines for the owner, latest first, each with its time in seconds since 1970."""
        query = "SELECT time, text FROM events ORDER BY number DESC LIMIT ?"
        return self.db.execute(query, (MAX_EVENTS,)).fetchall()

    def reports(self, since: int = 0) -> dict[int, dict[str, float]]:
        rows = self.db.execute("SELECT * FROM reports WHERE generation >= ? ORDER BY generation", (since,))
        return {generation: json.loads(figures) for generation, figures in rows}

    def stages(self) -> list[tuple[int, str]]:
        """The generation at which each stage after the first began, and what changed there."""
        signed = [(each["generation"], each["changes"]) for each in map(json.loads, self.amendment_data())]
        return sorted([*signed, *map(tuple, self.note("tunings", []))], key=lambda stage: stage[0])

    def reached(self) -> int:
        """The latest generation that has a moment or a digest, whatever the chain holds."""
        query = "SELECT max(generation) FROM (SELECT generation FROM moments UNION ALL SELECT generation FROM digests)"
        return self.db.execute(query).fetchone()[0] or 0

    def amended_at(self) -> int:
        """The generation of the last amendment, or 0."""
        query = "SELECT max(generation) FROM records INDEXED BY amendments WHERE gap = -1"
        return self.db.execute(query).fetchone()[0] or 0

    def last_report(self, since: int = 0) -> tuple[int | None, dict[str, float]]:
        query = "SELECT * FROM reports WHERE generation >= ? ORDER BY generation DESC LIMIT 1"
        row = self.db.execute(query, (since,)).fetchone()
        return (row[0], json.loads(row[1])) if row else (None, {})

    def _put_members(self, members: dict[Member, bool]) -> None:
        self.db.executemany(
            "INSERT INTO members VALUES (?, ?, ?) "
            "ON CONFLICT (key) DO UPDATE SET online = excluded.online, fields = excluded.fields",
            [(member.key, online, json.dumps(vars(member))) for member, online in members.items()],
        )

    def members(self) -> dict[Member, bool]:
        """The members in the order of joining, each with whether it was online when last stored."""
        # As bytes, since damaged text may not be UTF-8.
        query = "SELECT CAST(key AS BLOB), online, CAST(fields AS BLOB) FROM members ORDER BY rowid"
        return read_members(self.db.execute(query))

    def distrust_all(self, check: bool) -> None:
        """Delete the invites that bestow trust, and make every trusted member and anchor a newcomer again. Bans stay.

        This follows a restore, which may have forgotten a strike or a revocation.
        """
        self.db.execute("DELETE FROM invites WHERE anchor")
        self.db.executemany("DELETE FROM invites WHERE name = ?", zip(self.note("vouched", []), strict=True))
        self.set_notes(vouched=[])
        members = [member for member in self.members() if member.counts]
        for member in members:
            member.standing, member.confirmations = Standing.PROBATION if check else Standing.TRUSTED, 0
            member.vouched = False
        self._put_members(dict.fromkeys(members, False))

    def add_invite(self, secret_hash: bytes, terms: Terms) -> None:
        """Store an invite, unless it is there already. `terms.expires` is in seconds since 1970."""
        row = secret_hash, terms.name, terms.anchor, terms.uses, terms.expires, terms.revoked
        self.db.execute("INSERT OR IGNORE INTO invites VALUES (?, ?, ?, ?, ?, ?)", row)
        if terms.vouched:
            self.set_notes(vouched=sorted({terms.name, *self.note("vouched", [])}))

    def revoke(self, name: str) -> None:
        self.db.execute("UPDATE invites SET revoked = 1 WHERE name = ?", (name,))

    def add_order(self, action: str, key: str) -> None:
        self.db.execute("INSERT INTO orders (action, key) VALUES (?, ?)", (action, key))

    def controls(self, now: float = math.nan) -> Controls:
        """Read the invites, the pause and any new orders. Given `now`, expiries are moved on to that clock."""
        shift = 0.0 if math.isnan(now) else now - time.time()
        vouched = self.note("vouched", [])
        invites = {
            secret_hash: Terms(name, bool(anchor), uses, expires + shift, bool(revoked), name in vouched)
            for secret_hash, name, anchor, uses, expires, revoked in self.db.execute("SELECT * FROM invites")
        }
        obeyed = self.note("last_order", 0)
        rows = self.db.execute("SELECT * FROM orders WHERE number > ? ORDER BY number", (obeyed,))
        return Controls(invites, self.note("paused", False), [Order(*row) for row in rows])

    def edition(self) -> int:
        """A number that changes whenever another process has written to the database."""
        return self._pragma("data_version")
