"""What a hub tells volunteers for their own interest: the run's purpose and progress, and each one's part in it."""

from __future__ import annotations

from collections.abc import Collection

from seedswarm.core.limits import WHOLE
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.hub.sessions import Session
from seedswarm_coordinator.trust.members import Member
from seedswarm_coordinator.trust.ranking import ranks


class Bulletin:
    """Works out the `Progress` of each node from figures that `refresh` takes now and then."""

    def __init__(self) -> None:
        self.description = self.page = ""
        self.kits = b""
        """The digests of the owner's kits, signed by the run."""
        self._run = pb.Progress()
        self._ranks: dict[Member, int] = {}
        self._checked, self._has_anchor = 0, True

    def refresh(self, run: pb.Progress, members: Collection[Member], has_anchor: bool) -> None:
        """`run` has the fields that are the same for every node."""
        self._run, self._ranks, self._has_anchor = run, ranks(members), has_anchor
        self._checked = sum(member.checked for member in self._ranks)

    def tell(self, session: Session) -> None:
        """Give a session its progress, if it is owed one."""
        member = session.member
        assert member is not None
        if session.is_owed_progress(wait := self._run.wait or self._wait(member)):
            rank = self._ranks.get(member, 0)
            share = min(WHOLE, WHOLE * member.checked // self._checked) if rank else 0
            progress = pb.Progress(wait=wait, share=share, rank=rank, ranked=rank and len(self._ranks))
            progress.MergeFrom(self._run)
            session.add_progress(progress)

    def _wait(self, member: Member) -> pb.Progress.Wait.ValueType:
        if member.counts:
            return pb.Progress.NONE
        if not self._has_anchor:
            return pb.Progress.NO_EXAMINER
        return pb.Progress.SET_ASIDE if member.reason else pb.Progress.PROBATION
