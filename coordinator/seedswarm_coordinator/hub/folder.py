"""The folder of a coordinator or a relay, as far as members and invites go."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seedswarm.core.errors import UserError
from seedswarm.core.wire.bounds import SECRET_BYTES
from seedswarm.core.wire.invites import Invite, join_address, secret_hash, split_address
from seedswarm.network import listening
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.keys import Key
from seedswarm.util import folders
from seedswarm_coordinator.hub.controls import Terms
from seedswarm_coordinator.hub.store import HubStore


@dataclass(frozen=True)
class HubFolder:
    """A hub's open folder, with its key and store. It makes invites and keeps their addresses."""

    path: Path
    key: Key
    store: HubStore

    @classmethod
    @contextmanager
    def visit(cls, path: Path) -> Iterator[Self]:
        """Open a run or a relay, live or not, for one of its owner's commands."""
        with HubStore.existing(path) as database:
            if not database.controls().invites:
                raise UserError(
                    f"{path} is a node's folder; this command needs the one that `serve` or a relay uses"
                )
            key_file = folders.RUN_KEY if database.note("role") == "coordinator" else folders.NODE_KEY
            yield cls(path, Key.read(path / key_file), database)

    @property
    def run(self) -> bytes:
        return bytes.fromhex(self.store.note("run"))

    def add_invite(self, terms: Terms) -> None:
        with nullcontext() if self.store.db.in_transaction else self.store.transaction():
            self.store.add_invite(secret_hash(self._secret(terms)), terms)

    def check_invites(self) -> None:
        """Raise ValueError for a damaged invite. One flipped bit would make anchors of all who use it."""
        for hashed, terms in self.store.controls().invites.items():
            if hashed != secret_hash(self._secret(terms)):
                raise ValueError(f"the invite `{terms.name}` does not match its secret")

    def invite(self, name: str, addresses: list[str] | None = None) -> Invite:
        (terms,) = (terms for terms in self.store.controls().invites.values() if terms.name == name)
        relay = self.key.public if self.key.public != self.run else b""
        addresses = addresses or self.store.note("addresses", [])
        return Invite(tuple(addresses), self.run, self._secret(terms), relay)

    def same_port(self, listen: str) -> str:
        """The address to listen on. For port 0, it has last time's port if that is free: old invites name it."""
        host, port = split_address(listen)
        with suppress(UserError):
            listening.check_free(address := join_address(host, port or self.store.note("port", 0)))
            return address
        return listen

    def store_addresses(self, listen: str, port: int, advertise: list[str]) -> None:
        addresses = advertise or listening.addresses(listen, port)
        self.store.set_notes(listen=listen, port=port, advertise=advertise, addresses=addresses)

    def _secret(self, terms: Terms) -> bytes:
        """Derive an invite's secret from the key, so that it can be printed again without being stored.

        A restore may have forgotten that an invite that bestows trust was revoked, so those change with the epoch.
        """
        epoch = f" {stored_lineage(self.store).epoch}" if terms.anchor or terms.vouched else ""
        epoch += " vouched" * terms.vouched
        return self.key.derive(f"invite {terms.name}{epoch}")[:SECRET_BYTES]
