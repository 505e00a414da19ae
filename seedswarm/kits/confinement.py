"""Decides how a kit's code runs on this machine: in a sandbox, with what its volunteer allows; or not at all."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin import BUILT_IN, traits_of
from seedswarm.objectives.code import Code
from seedswarm.objectives.local import Local, file_and_name, is_file, kit_of
from seedswarm.objectives.programs.command_line import possible_paths
from seedswarm.sandbox import confined, grants
from seedswarm.sandbox.policy import Policy
from seedswarm.util import disk_quota, folders, machine
from seedswarm.util.files import is_environment
from seedswarm.util.memory import free_memory

# Unless the volunteer gives a size, all workers together may take this share of the memory that is free as they start,
MEMORY_SHARE = 0.8
# and at most this share of the free disk.
DISK_SHARE = 0.5


@dataclass(frozen=True)
class Permissions:
    """What a volunteer allows a kit's code, with None for an option that was not given. A node's folder stores it."""

    unconfined: bool | None = None
    allow_read: Sequence[str] | None = None
    """Absolute paths."""
    allow_network: bool | None = None
    max_memory: int | None = None
    max_disk: int | None = None
    """These two are bytes, for all workers together."""

    def options(self) -> list[str]:
        """The words of a command line that allow the same."""
        words = ["--unconfined"] if self.unconfined else []
        words += [word for path in self.allow_read or () for word in ("--allow-read", path)]
        words += ["--allow-network"] if self.allow_network else []
        sizes = {"--max-memory": self.max_memory, "--max-disk": self.max_disk}
        return words + [
            word for name, size in sizes.items() if size for word in (name, f"{size / 1e6:.0f}MB")
        ]


def runs_native_code(use: str, local: Local) -> bool:
    """Whether what is named can do more than be read as data, or run as WebAssembly.

    Every built-in objective is asked, since an amendment may change to any of them.
    """
    is_plug_in = use not in BUILT_IN and bool(local.values)
    return (
        bool(local.objective) or is_plug_in or any(each.runs_code(local.values) for each in BUILT_IN.values())
    )


@dataclass(frozen=True)
class Confinement:
    """The terms on which a kit's code is confined."""

    local: Local
    permissions: Permissions

    @classmethod
    def choose(
        cls, use: str, local: Local, permissions: Permissions, on_ray: bool = False
    ) -> Confinement | None:
        """None if there is no kit, or it may run without a sandbox. Raises UserError if it needs one, and gets none."""
        if not local.kits() or permissions.unconfined:
            return None
        obstacle = "a Ray cluster's workers cannot be confined" if on_ray else confined.obstacle()
        if not obstacle:
            return cls(local, permissions)
        if runs_native_code(use, local):
            raise UserError(
                f"the kit has native code, and {obstacle}. It would run with your rights, and could read or change "
                "your files. If you trust whoever sent it that far, add --unconfined"
            )
        return None

    @property
    def uses_gpu(self) -> bool:
        return machine.any_gpu(machine.devices())

    def limits(self, workers: int) -> tuple[int, int]:
        """The bytes of memory and of disk that all workers together may take."""
        room = DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free
        memory = self.permissions.max_memory or MEMORY_SHARE * free_memory()
        return int(memory), int(self.permissions.max_disk or min(workers * disk_quota.DEFAULT_BYTES, room))

    def policy(self, use: str, workers: int = 1, shared: Iterable[Path] = ()) -> Policy:
        """That of each of some workers, which may also read the `shared` folders. A named model is downloaded first."""
        from seedswarm.kernels import compiling  # It imports numba.

        kits, kernels = self.local.kits(), compiling.cache_folder()
        downloads = traits_of(use).download(self.local)
        memory, disk = self.limits(workers)
        policy = grants.policy(
            memory // workers,
            disk // workers,
            own=[*kits, *shared, *downloads.paths, *filter(None, [kernels])],
            allowed=[*map(Path, self.permissions.allow_read or ()), *self._named_by_volunteer()],
            secret=[folders.home(), *(kit.parent for kit in kits if folders.is_own(kit.parent))],
            network=bool(self.permissions.allow_network),
            gpu=self.uses_gpu,
        )
        variables = downloads.environment | ({compiling.BORROWED_CACHE: str(kernels)} if kernels else {})
        return replace(policy, environment=policy.environment | variables)

    def _named_by_volunteer(self) -> list[Path]:
        """The files that the volunteer names beside the kit. In a command line, a lone `/` or `.` may be no path."""
        named = [
            replace(value, text=file_and_name(word)[0] if is_file(word) else word).path()
            for value in map(self.local.named, self.local.values)
            for word in possible_paths(value.text)
            if not kit_of(value.folder) and (word.strip("./~") or word == value.text)
        ]
        named += [Path(file_and_name(self.local.objective)[0])] if self.local.objective else []
        # Unlike Path's, this takes a word that is too long for a name.
        files = [path for path in named if os.path.exists(path) and not kit_of(path)]  # noqa: PTH110
        modules = [module for file in files if file.suffix == ".py" for module in Code.read(file).sources]
        return [*files, *modules, *filter(is_environment, (file.parent.parent for file in files))]
