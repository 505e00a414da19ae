"""What a machine knows of an objective beyond its digests, which lets another forgive or explain a difference.

None of it is signed. Each entry is filed under the digest that it describes, and so stays true in any stage.
"""

from __future__ import annotations

from seedswarm.core.chain.amendments import Outlines
from seedswarm.core.chain.genesis import Description, Digest, Scaling
from seedswarm.core.limits import MAX_PROFILE_BYTES
from seedswarm.core.settings import StrictSettings


class Profile(StrictSettings):
    code: dict[Digest, dict[str, str]] = {}
    """For code or a program, a fingerprint of each file, less Python's comments. Code's main file has no name."""
    texts: dict[Digest, str] = {}
    """For data, its digest with every line end made a line feed."""
    versions: dict[Digest, dict[str, str]] = {}
    """For a start, the libraries that had a hand in it."""
    outlines: Outlines = Outlines()
    scalings: dict[Digest, Scaling] = {}
    """For data, the scaling of its inputs, which outlives the data."""

    def __or__(self, other: Profile) -> Profile:
        return Profile(**{name: value | getattr(other, name) for name, value in self})

    def scaling_of(self, stage: Description) -> Scaling | None:
        """The scaling with which a stage began, if it has one that is known."""
        kept = (self.scalings[digest] for digest in stage.digests.values() if digest in self.scalings)
        return stage.scaling or next(kept, None)

    def for_nodes(self, description: Description) -> bytes:
        """What a node needs to compare itself with a stage."""
        digests = description.digests.values()
        tables = {name: table for name, table in self if name not in ("outlines", "scalings")}
        kept = {name: {key: table[key] for key in digests if key in table} for name, table in tables.items()}
        return Profile.model_validate(kept).to_send()

    def to_send(self) -> bytes:
        return packed if len(packed := self.pack()) <= MAX_PROFILE_BYTES else b""

    def pack(self) -> bytes:
        return b"" if self == Profile() else self.model_dump_json(exclude_defaults=True).encode()

    @classmethod
    def unpack(cls, data: bytes) -> Profile:
        return cls.model_validate_json(data or "{}")
