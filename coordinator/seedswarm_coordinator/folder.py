"""A run's folder: its key and its database."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from seedswarm import folders, store
from seedswarm.errors import UserError
from seedswarm.keys import Key
from seedswarm.runfile import RunFile
from seedswarm.wire.bounds import SECRET_BYTES
from seedswarm.wire.invites import Invite
from seedswarm_coordinator.core import Saved
from seedswarm_coordinator.generations import Outcome
from seedswarm_coordinator.roster import ANCHOR, LOCAL, PUBLIC, Terms, secret_hash
from seedswarm_coordinator.store import RunStore

KEY_FILE = "run.key"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    key: Key
    store: RunStore

    @classmethod
    @contextmanager
    def visit(cls, path: Path) -> Iterator[RunFolder]:
        """Open a run, live or not, for one of the owner's commands."""
        with RunStore.existing(path) as database:
            if database.note("role") != "coordinator":
                raise UserError(f"{path} is a node's folder; this command needs the one that `serve` uses")
            yield cls(path, Key.read(path / KEY_FILE), database)

    @classmethod
    @contextmanager
    def claim(cls, path: Path, run: RunFile) -> Iterator[RunFolder]:
        """Make a run's folder, or reopen it if `run` continues what it holds. Nothing is written until `adopt`."""
        with folders.claimed(path, KEY_FILE):
            key = Key.read(path / KEY_FILE) if (path / KEY_FILE).exists() else Key.create(path / KEY_FILE)
            with RunStore(path / store.FILE) as database:
                if database.note("run", key.public.hex()) != key.public.hex():
                    raise UserError(
                        f"{path / KEY_FILE} is not the key of the run in {path}; put that one back"
                    )
                if genesis := database.genesis():
                    before = RunFile.parse(database.note("run_file"), name=genesis.contents.name)
                    run.check_continues(before, genesis.contents.description)
                yield cls(path, key, database)

    def adopt(self, run: RunFile) -> None:
        with self.store.transaction():
            self.store.set_notes(
                role="coordinator",
                run=self.key.public.hex(),
                run_file=run.text,
                name=run.proposal.name,
                local=asdict(run.local),
                stop=run.stop.model_dump(exclude_none=True),
                situation="",
            )
            for terms in (PUBLIC, ANCHOR, LOCAL):
                self.add_invite(terms)

    def saved(self) -> Saved:
        database, outcome = self.store, self.store.note("outcome")
        return Saved(
            database.entries,
            database.genesis(),
            database.note("epoch", 0),
            database.members(),
            database.note("seconds", 0.0),
            Outcome(**outcome) if outcome else None,
            database.note("last_order", 0),
        )

    def add_invite(self, terms: Terms) -> None:
        self.store.add_invite(secret_hash(self._secret(terms.name)), terms)

    def invite(self, name: str, addresses: list[str] | None = None) -> Invite:
        return Invite(
            tuple(addresses or self.store.note("addresses", ())), self.key.public, self._secret(name)
        )

    def _secret(self, name: str) -> bytes:
        """Derived from the key, so that an invite can be printed again without being stored."""
        return self.key.derive(f"invite {name}")[:SECRET_BYTES]
