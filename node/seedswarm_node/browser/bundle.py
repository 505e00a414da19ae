"""Puts together all that a tab is sent: the page, the runtime, and this very release of seedswarm."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from seedswarm.network.site import Download, Site
from seedswarm.util.files import digest_path
from seedswarm_node.browser import runtime

STATIC = Path(__file__).parent / "static"
_OWN_PACKAGES = ("seedswarm", "seedswarm_node")
_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
# The page runs only its own scripts, talks only to its own server, and is framed by none.
PAGE_POLICY = (
    f"{_NOTHING}; frame-ancestors 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "frame-src 'self'"
)
# A page's policy does not bind its workers. The node's imports Pyodide from memory, and opens the socket.
NODE_POLICY = f"{_NOTHING}; script-src 'self' blob: 'wasm-unsafe-eval'; connect-src 'self'"
# A kit's worker inherits this from its frame. `sandbox` gives it an origin of its own, and so none of the page's
# storage. No source is a URL, so it can make no request, not even to the run's server.
SANDBOX_POLICY = (
    f"sandbox allow-scripts; {_NOTHING}; frame-ancestors 'self'; script-src 'sha256-{{script}}' blob: "
    "'wasm-unsafe-eval'; worker-src blob:"
)


def build(folder: Path, packages: Iterable[str] = ()) -> Site:
    """Write what is not in the cache to `folder`.

    `packages` are further installed ones that the objective needs, which must be pure Python; or single files of some.
    """
    cache = runtime.fetched()
    vendored = cache / runtime.MODULES
    modules = {file.relative_to(vendored).as_posix(): file for file in vendored.rglob("*.js")}
    modules |= {file.name: file for file in STATIC.glob("*.js")}
    code = {
        name: file.read_bytes() for each in (*_OWN_PACKAGES, *packages) for name, file in _installed(each)
    }
    # The sandbox cannot fetch its modules, so it is given their text.
    texts = {name: file.read_text("utf-8") for name, file in sorted(modules.items()) if "@noble" not in name}
    (folder / "seedswarm.tar").write_bytes(runtime.packed(code))
    (folder / "modules.json").write_bytes(runtime.compressed(json.dumps(texts).encode()))
    large = [*sorted((cache / runtime.LARGE).iterdir()), folder / "seedswarm.tar", folder / "modules.json"]
    pages = {name: (file, NODE_POLICY) for name, file in modules.items()} | {
        "join": (STATIC / "join.html", PAGE_POLICY),
        "join.css": (STATIC / "join.css", PAGE_POLICY),
        "sandbox": _sandbox_page(folder / "sandbox.html"),
    }
    return Site(pages, {file.name: Download(file, digest_path(file), file.stat().st_size) for file in large})


def _sandbox_page(path: Path) -> tuple[Path, str]:
    """Write the frame's document, and return it with its policy. Its script is inline, since no URL is allowed."""
    script = (STATIC / "sandbox_frame.js").read_text("utf-8").encode()
    path.write_bytes(b'<!doctype html><meta charset="utf-8"><script type="module">%b</script>' % script)
    return path, SANDBOX_POLICY.format(script=base64.b64encode(hashlib.sha256(script).digest()).decode())


def _installed(name: str) -> Iterator[tuple[str, Path]]:
    """The modules of an installed package, or the one file of a `package/file`, by their paths in the tab."""
    package, _, inner = name.partition("/")
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    home = Path(spec.origin).parent
    for file in [home / inner] if inner else home.rglob("*.py"):
        yield f"{runtime.SITE_PACKAGES}/{file.relative_to(home.parent).as_posix()}", file
