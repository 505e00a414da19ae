"""What a volunteer is given to paste: the join line that `serve` prints, and `invite --message`."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

import seedswarm
from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import Invite
from seedswarm.kits import own_kits
from seedswarm.kits.confinement import runs_native_code
from seedswarm.kits.manifest import leaves_folder
from seedswarm.objectives import requirements
from seedswarm.objectives.local import Local, is_file
from seedswarm_cli.output.shells import powershell
from seedswarm_cli.own_commit import own_commit
from seedswarm_coordinator.hub.folder import HubFolder

# An install's size by its extra, from `du` on Linux. pip adds bytecode, uv does not, and PyTorch may come with CUDA.
_SIZES: dict[str | None, str] = {
    None: "500 to 650 MB",
    **dict.fromkeys(("digits", "tables", "mujoco"), "600 to 950 MB"),
    **dict.fromkeys(("torch", "lm"), "1 to 6 GB"),
}
# These put uv, and what it installs, on the PATH.
_UV_FOR_SH = (
    'export PATH="$HOME/.local/bin:$PATH"; command -v uv || curl -LsSf https://astral.sh/uv/install.sh | sh'
)
_UV_FOR_POWERSHELL = (
    '$env:Path = "$HOME\\.local\\bin;$env:Path"; if (-not (Get-Command uv -ErrorAction Ignore)) '
    '{ powershell -ExecutionPolicy ByPass -c "irm https://astral.sh/uv/install.ps1 | iex" }'
)
# numba has no wheel for a later Python on Intel Macs, and grpcio has none for Windows on Arm, which emulates x86-64.
_PYTHON, _WINDOWS_PYTHON = ">=3.11,<3.14", "cpython-3.13-windows-x86_64-none"
_WINDOWS_SCRIPTS = ".\\seedswarm-env\\Scripts\\"
_NATIVE_KIT = (
    "On Linux, the kit's code runs in a sandbox, away from your files and your network. On macOS and Windows it runs "
    "only if you add --unconfined, and could then read or change your files: do that only if you trust me."
)
_UNCONFINED = (
    "The run has code that runs with your rights, in no sandbox: it could read or change your files. Join only if you "
    "trust me."
)


def naming(use: str, local: Local, keys: list[str]) -> list[str]:
    """The `join` options that name a volunteer's own copies of the run's files."""
    words = ["--objective", use] if is_file(use) else []
    for key in keys:
        value = local.named(key)
        elsewhere = leaves_folder(value.text) and os.path.exists(value.path())  # noqa: PTH110
        words += ["--set", f"{key}={value.path().name if elsewhere else value.text}"]
    return words


def with_kit(kit: Path, url: str = "") -> list[str]:
    """The `join` options that name a kit, and allow what it needs."""
    return ["--kit", url or kit.name, *own_kits.needs_of(kit).options()]


def message(folder: HubFolder, invite: Invite, source: str, kit: Path | None) -> str:
    if not (genesis := folder.store.stage()):
        raise UserError("a message needs the run to have begun, with its first anchor")
    run, local = genesis.contents, Local(**folder.store.note("local"))
    extra = requirements.extra(run, local)
    package, attached = _package(source, f"[{extra}]" if extra else "")
    kit_words = with_kit(kit) if kit else folder.store.note("served_kit", [])
    words = kit_words or naming(run.use, local, run.description.local)
    files = [*attached, *([kit.name] if kit else ["the run's files"] if words and not kit_words else [])]
    place = f"In a folder that holds {' and '.join(files)}, paste" if files else "Paste"
    size = _SIZES.get(extra, _SIZES[None]) + (", and the language model" if extra == "lm" else "")
    terms = [
        f"It installs {size}{', and needs git' if '@ git+' in package else ''}.",
        "It works at low priority, leaves a core free, pauses on battery, and sends and receives only a few numbers.",
    ]
    values = {key: text for key, text in local.values.items() if key in run.description.local}
    if runs_native_code(run.use, replace(local, values=values)):
        terms.append(_NATIVE_KIT if kit_words and "--unconfined" not in kit_words else _UNCONFINED)
    if widening := sorted({"--allow-network", "--allow-read"}.intersection(kit_words)):
        terms.append(
            f"The line widens the sandbox with {' and '.join(widening)}, and `join` says how before it starts."
        )
    paragraphs = [
        f'Would you lend some computer time to "{run.title}"?',
        folder.store.note("description", ""),
        "\n".join(terms),
        _instructions(place, package, ["join", invite.encode(), *words]),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _instructions(place: str, package: str, join: list[str]) -> str:
    pip, uv = ["-m", "pip", "install", "--prefer-binary", package], ["uv", "tool", "install"]
    # uv would not look whether a wheel at a URL has been replaced.
    uv += (
        ["--reinstall-package", "seedswarm", "--python"]
        if package.endswith(".whl") and "://" in package
        else ["--python"]
    )
    # pip keeps an install of the same version, whatever its commit, so its environment is made anew.
    return f"""\
{place} one line. It fetches the installer uv from astral.sh, and Python, if you lack them. On Linux or macOS:

  {_UV_FOR_SH}; {shlex.join([*uv, _PYTHON, package])} && {shlex.join(["seedswarm", *join])}

On Windows, in PowerShell:

  {_UV_FOR_POWERSHELL}; {powershell([*uv, _WINDOWS_PYTHON, package])}; if ($?) {{ {powershell(["seedswarm", *join])} }}

Or paste these, if you have Python 3.11 to 3.13. On Linux or macOS:

  python3 -m venv --clear seedswarm-env
  {shlex.join(["seedswarm-env/bin/python", *pip])}
  {shlex.join(["seedswarm-env/bin/seedswarm", *join])}

On Windows, unless it runs on Arm, in PowerShell:

  py -3 -m venv --clear seedswarm-env
  {powershell([_WINDOWS_SCRIPTS + "python", *pip])}
  {powershell([_WINDOWS_SCRIPTS + "seedswarm", *join])}

Ctrl-C stops it at any time, and the last line that you pasted starts it again. Add --for 2h after `join` to stop
by itself. To remove it, run `uv tool uninstall seedswarm`, or delete seedswarm-env."""


def check_source(source: str | None) -> str:
    """The wheel or the URL from which volunteers get the owner's own version."""
    if source is None:
        raise UserError(
            "seedswarm is not on PyPI, so name where volunteers get it: add --from GIT_URL or --from FILE.whl"
        )
    if not source.isprintable():
        raise UserError(f"--from {source!r:.80} has a control character in it")
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source)
    is_wheel = url.endswith(".whl")
    if "://" in url or not is_wheel:
        if not re.fullmatch(r"(git\+)?(https?|ssh|git|file)://[^\s\[\]]+", url):
            raise UserError(f"--from {source!r:.80} is neither a git URL nor a wheel")
        if urlsplit(url).password:
            raise UserError("--from holds a password, which the message would give away; leave it out")
    if not is_wheel:
        return _pinned(f"git+{url.removeprefix('git+')}")
    named = re.match(r"seedswarm-([^-]+)-", PureWindowsPath(unquote(url)).name)
    if named and named[1] != seedswarm.__version__:
        raise UserError(
            f"--from {source!r:.80} is version {named[1]}, and you run {seedswarm.__version__}; name a wheel of that"
        )
    return url


def _pinned(url: str) -> str:
    """A git URL with the commit that is running, unless it names a revision already."""
    if "@" in urlsplit(url).path:
        return url
    if not (commit := own_commit()):
        raise UserError(
            "the git commit of this seedswarm is not known, since it came from a wheel, an archive or a checkout that "
            "has changed; end the URL of --from with @COMMIT or @TAG, or name a wheel"
        )
    repository, mark, options = url.partition("#")
    return f"{repository}@{commit}{mark}{options}"


def _package(source: str, extra: str) -> tuple[str, list[str]]:
    """What pip should install from a checked source, and the files that must be sent along."""
    if "://" in source:
        return f"seedswarm{extra} @ {source}", []
    name = PureWindowsPath(source).name
    return f"./{name}{extra}", [name]
