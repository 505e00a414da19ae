"""Finds the git commit from which this seedswarm was installed."""

from __future__ import annotations

import filecmp
import json
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import seedswarm
from seedswarm_cli.output import terminal


def own_commit() -> str:
    """The commit, or nothing if it cannot be told. It warns of what volunteers could not fetch."""
    with suppress(metadata.PackageNotFoundError, OSError, subprocess.CalledProcessError):
        # pip and uv write this file, as PEP 610 says.
        origin = json.loads(metadata.distribution("seedswarm").read_text("direct_url.json") or "{}")
        if "vcs_info" in origin:
            return str(origin["vcs_info"]["commit_id"])
        if "dir_info" in origin:
            return _of_checkout(Path(url2pathname(urlsplit(origin["url"]).path)))
    return ""


def _of_checkout(folder: Path) -> str:
    def git(*words: str) -> str:
        return (
            subprocess.check_output(["git", *words], cwd=folder, stderr=subprocess.DEVNULL).decode().strip()
        )

    if not ((folder / ".git").exists() and _is_as_installed(folder)):
        return ""
    commit = git("rev-parse", "HEAD")
    if git("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
        terminal.warn(f"{folder} has changes that are not committed, which volunteers will not get")
    if git("remote") and not git("branch", "--remotes", "--contains", commit):
        terminal.warn(f"volunteers will install commit {commit[:12]} of {folder}, so push it first")
    return commit


def _is_as_installed(checkout: Path) -> bool:
    """Whether a checkout still has the library that is running, which may be an earlier copy."""
    library = Path(seedswarm.__file__).parent
    return all(
        filecmp.cmp(file, checkout / "seedswarm" / file.relative_to(library), shallow=False)
        for file in library.rglob("*.py")
    )
