"""A run's folder: its key and its database."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn, Self

import filelock

from seedswarm.core.chain import amendments
from seedswarm.core.errors import UserError
from seedswarm.objectives.local import Local
from seedswarm.runs.runfile import RunFile
from seedswarm.storage import store
from seedswarm.storage.archive import stored_lineage, stored_tip
from seedswarm.storage.keys import Key
from seedswarm.storage.stored_chain import stored_profile
from seedswarm.util import folders
from seedswarm.util.folders import OWNER_KEY, RUN_KEY
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.generations import Interrupted, Outcome
from seedswarm_coordinator.hub.controls import ANCHOR, LOCAL, PUBLIC
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.ledger import REBUILD
from seedswarm_coordinator.logic import Saved
from seedswarm_coordinator.stale import served
from seedswarm_coordinator.stale.finding import STALE_NOTE, Finding, OwnChain
from seedswarm_coordinator.stale.roll_call import RollCall


def owner_key() -> Key | None:
    """Read or create this user's key, which links one run to the next. None if its folder cannot be written."""
    path = folders.home() / OWNER_KEY
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            return Key.read(path) if path.exists() else Key.create(path)
    except OSError:
        return None


def stored_run(database: HubStore) -> RunFile:
    """The run file as it was last served."""
    run = RunFile.parse(database.note("run_file"), name=database.note("name"))
    return replace(run, local=Local(**database.note("local")))


class RunFolder(HubFolder):
    @classmethod
    @contextmanager
    def visit(cls, path: Path) -> Iterator[Self]:
        with super().visit(path) as folder:
            if folder.key.public != folder.run:
                raise UserError(f"{path} is a relay's folder; this command needs the one that `serve` uses")
            yield folder

    @classmethod
    @contextmanager
    def claim(cls, path: Path, restoring: bool = False) -> Iterator[RunFolder]:
        """Make a run's folder, or reopen it. Nothing is written until `adopt`."""
        with folders.claimed(path, RUN_KEY):
            has_key = (path / RUN_KEY).exists()
            key = Key.read(path / RUN_KEY) if has_key else Key.create(path / RUN_KEY)
            with HubStore(path / store.FILE) as database:
                if has_key and database.is_new:
                    database.set_notes(lost=True)
                folder = cls(path, key, database)
                with database.checking(REBUILD):
                    folder._check(restoring)
                yield folder

    def _check(self, restoring: bool) -> None:
        """Raise if the folder is damaged or stale. The ledger checks the records later."""
        database, key = self.store, self.key.public.hex()
        if database.note("run", key) != key:
            raise UserError(
                f"{self.path / RUN_KEY} is not the key of the run in {self.path}; put that one back"
            )
        self.check_invites()
        for data in database.amendment_data():
            amendments.parse(data)
        saved, last = self.saved(), database.last()
        # Going on from less than was signed would sign a second history under the same key.
        cut_short = database.reached() > (last.generation if last else 0) or (last and not saved.genesis)
        if (database.note("lost") or cut_short) and not restoring:
            raise UserError(
                f"{self.path} holds a run's key but not its chain, or not all of it; rebuild that from the members "
                "with `seedswarm restore`, or begin anew in another --dir"
            )
        if saved.genesis:
            try:
                stored_run(database)
            except UserError as error:
                raise ValueError(f"its copy of the run file: {error}") from None
        if (finding := self.finding()) and not restoring:
            self.refuse(finding)

    def chain(self) -> OwnChain:
        last, entries = self.store.last(), self.store.entries
        return OwnChain(
            self.key.public,
            stored_lineage(self.store),
            last.generation if last else 0,
            lambda generation: next(entries(generation - 1, generation), None),
        )

    def finding(self) -> Finding | None:
        """Why the folder is stale, if that was found before or this machine has served what it lacks."""
        if noted := self.store.note(STALE_NOTE):
            return Finding(**noted)
        if last := served.recall(self.key.public):
            return self.chain().compare(last.tip, f"this machine has served, from {last.folder},")
        return None

    def refuse(self, finding: Finding) -> NoReturn:
        """Keep the finding, so that the folder is not served until it is restored, and raise it as a UserError."""
        self.store.set_notes(**{STALE_NOTE: asdict(finding)})
        raise UserError(finding.text)

    def remember_served(self) -> None:
        served.remember(self.key.public, stored_tip(self.store), self.path)

    def roll_call(self) -> RollCall:
        """The wait before this folder signs. It is familiar if it ends just where this machine last served the run."""
        last, chain = served.recall(self.key.public), self.chain()
        is_familiar = bool(
            last and (last.tip.lineage, last.tip.generation) == (chain.lineage, chain.generation)
        )
        quiet = time.time() - self.store.note("signed_at", -math.inf)
        members = self.store.members() if self.store.genesis() else {}
        return RollCall(members, is_familiar, quiet if quiet >= 0 else math.inf)

    def adopt(self, run: RunFile) -> None:
        with self.store.transaction():
            self.store_run(run)

    def store_run(self, run: RunFile) -> None:
        self.store.set_notes(
            role="coordinator",
            run=self.key.public.hex(),
            run_file=run.text,
            run_path=run.path and str(run.path),
            name=run.proposal.name,
            description=run.description,
            local=asdict(run.local),
            stop=run.stop.model_dump(exclude_defaults=True),
            situation="",
            virtual=False,
        )
        for terms in (PUBLIC, ANCHOR, LOCAL):
            self.add_invite(terms)

    def saved(self) -> Saved:
        database, outcome, best = self.store, self.store.note("outcome"), self.store.note("best")
        evaluations, generation = database.evaluations, last.generation if (last := database.last()) else 0
        closed = list(map(ClosedRound.unpack, evaluations.rounds(generation, generation)))
        return Saved(
            database.entries,
            database.genesis(),
            stored_lineage(database),
            database.members(),
            database.note("seconds", 0.0),
            Outcome(**outcome) if outcome else None,
            (int(best[0]), float(best[1])) if best else None,
            Interrupted(closed, evaluations.journal()),
            evaluations.known(),
            database.note("repeats"),
            database.note("tuned", {}),
            stored_profile(database),
            bool(database.note("converged")),
            database.note("report_error", {}).get("generation", -1),
            database.note("residuals", {}).get("loss", math.inf),
        )
