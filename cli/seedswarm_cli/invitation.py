"""What a volunteer is given to paste: the join line that `serve` prints, and `invite --message`."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path, PureWindowsPath
from urllib.parse import urlsplit

from seedswarm.errors import UserError
from seedswarm.hub.folder import HubFolder
from seedswarm.kits.manifest import leaves_folder
from seedswarm.objectives import requirements
from seedswarm.objectives.local import Local, is_file
from seedswarm.wire.invites import Invite

# PowerShell takes these for single quotes too.
_QUOTES = "'‘’‚‛"


def naming(use: str, local: Local, keys: list[str]) -> list[str]:
    """The `join` options that name a volunteer's own copies of the run's files."""
    words = ["--objective", use] if is_file(use) else []
    for key in keys:
        value = local.named(key)
        elsewhere = leaves_folder(value.text) and os.path.exists(value.path())  # noqa: PTH110
        words += ["--set", f"{key}={value.path().name if elsewhere else value.text}"]
    return words


def message(folder: HubFolder, invite: Invite, source: str, kit: Path | None) -> str:
    if not (genesis := folder.store.genesis()):
        raise UserError("a message needs the run to have begun, with its first anchor")
    run, local = genesis.contents, Local(**folder.store.note("local"))
    extra = requirements.extra(run, local)
    package, attached = _package(source, f"[{extra}]" if extra else "")
    words = ["--kit", kit.name] if kit else naming(run.use, local, run.description.local)
    files = [*attached, *([kit.name] if kit else ["the run's files"] if words else [])]
    place = f"In a folder that holds {' and '.join(files)}, paste" if files else "Paste"
    join = ["join", invite.encode(), *words]
    return f"""\
Would you lend some computer time to "{run.title}"? It needs Python 3.11 or newer.
It works at low priority, leaves a core free, pauses on battery, and sends and receives only a few numbers.

{place} these lines. On Linux or macOS:

  python3 -m venv seedswarm-env
  seedswarm-env/bin/python -m pip install {shlex.quote(package)}
  seedswarm-env/bin/seedswarm {shlex.join(join)}

On Windows, in PowerShell:

  py -3 -m venv seedswarm-env
  .\\seedswarm-env\\Scripts\\python -m pip install {_powershell(package)}
  .\\seedswarm-env\\Scripts\\seedswarm {" ".join(map(_powershell, join))}

Ctrl-C stops it at any time, and the last line starts it again. Add --for 2h to stop by itself."""


def check_source(source: str | None) -> str:
    if source is None:
        raise UserError(
            "seedswarm is not on PyPI, so name where volunteers get it: add --from GIT_URL or --from FILE.whl"
        )
    _package(source, "")
    return source


def _package(source: str, extra: str) -> tuple[str, list[str]]:
    """What pip should install, and the files that must be sent along."""
    if not source.isprintable():
        raise UserError(f"--from {source!r:.80} has a control character in it")
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source)
    if "://" not in url and url.endswith(".whl"):
        name = PureWindowsPath(url).name
        return f"./{name}{extra}", [name]
    if not re.fullmatch(r"(git\+)?(https?|ssh|git|file)://[^\s\[\]]+", url):
        raise UserError(f"--from {source!r:.80} is neither a git URL nor a wheel")
    if urlsplit(url).password:
        raise UserError("--from holds a password, which the message would give away; leave it out")
    return f"seedswarm{extra} @ {url if url.startswith('git+') or url.endswith('.whl') else f'git+{url}'}", []


def _powershell(word: str) -> str:
    if re.fullmatch(r"[a-z][a-z0-9]*|--[a-z]+", word):
        return word
    return "'" + re.sub(f"[{_QUOTES}]", r"\g<0>\g<0>", word) + "'"
