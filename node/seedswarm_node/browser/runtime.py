"""Fetches the third-party files that a tab runs, checks their pinned digests, and keeps them in a cache."""

from __future__ import annotations

import gzip
import hashlib
import io
import logging
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path, PurePosixPath

import filelock
import platformdirs
from packageurl import PackageURL
from packageurl.contrib.purl2url import get_download_url

from seedswarm.core.errors import UserError, printable
from seedswarm.util import scratch
from seedswarm.util.files import digest_path

log = logging.getLogger("seedswarm")

# JavaScript packages, each with the SHA-256 of its archive. package.json has the same versions, for their types.
SCRIPTS = {
    "pyodide@314.0.8": "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb",
    "@noble/ed25519@3.2.0": "aaae5d6bc1aa92b798dc2017f2ff1f834f6d8a1e339fdc3e08915ec336006bd8",
    "@noble/hashes@2.5.1": "18479df876992847d34781934b9a516afe86288718e34b7b320fbb02a01254ce",
    "@bjorn3/browser_wasi_shim@0.4.2": "9c0281520d0e99f027ec7c1c79b4036c0f8168ed9bf98aba19db4737a1333782",
}
# Python packages, each with the SHA-256 of its wheel for that release of Pyodide.
WHEELS = {
    "numpy==2.6.0": "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
    "protobuf==7.37.1": "4bd055200f6efc2ce1a7bdfc73c9849092b2c12b3a3f6be4d39cc1d1c4a7331d",
    "pydantic==2.14.4": "653a2ad9f6d8858529c77c72717d0ea991d6c6837fe683246b2f4b2bbfc3fadc",
    "pydantic-core==2.50.5": "b2910ec0fa5aeb9bef70156f2b79f4783978fdcfaa7b2f1b5d1814458d2e79a1",
    "annotated-types==0.9.0": "aaec44242fa1ca64010f6ee8b9f5c19108ad9d0ffed1bdf51a6676c639261ed0",
    "typing-extensions==4.16.0": "481caa481374e813c1b176ada14e97f1f67a4539ce9cfeb3f350d78d6370c2e8",
    "typing-inspection==0.4.5": "bc210535442b39e1bf2805e0c7a17dfd6a4ace760c84c7f7d16245d23a6b1c39",
    "filelock==4.7.0": "4683ff145006a0a568ae9ebcacedab5b7c36974ff1852beb8d24eb543b68769b",
    "platformdirs==4.16.0": "b1e850499b77dd0c1d949a34c72f54efa964c59e66eb94bcc9ea05ceeb33dc18",
}
PLATFORM = "pyemscripten_2026_0_wasm32"
PYTHON = "3.14"
# Raise it whenever the same pins give other files in the cache.
LAYOUT = 2
SILENT_SECONDS = 60.0

# The cache's folder of gzipped files, which a tab downloads and keeps, and its folder of JavaScript modules.
LARGE, MODULES = "large", "modules"
_PYODIDE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm")
# In an archive, which a tab unpacks into the folder of Python's standard library.
SITE_PACKAGES = "site-packages"
_DIGEST_FILE = ".digest"
# Nothing imports these parts of a wheel. They are a third of NumPy's.
_UNUSED_SUFFIXES = {".pyi", ".pxd", ".h", ".c", ".a"}
_UNUSED_NAMES = {"tests", "RECORD", "f2py"}


def fetched() -> Path:
    """The folder that holds the runtime. If it is missing or has been changed, it is fetched first."""
    pins = hashlib.sha256(repr((LAYOUT, SCRIPTS, WHEELS)).encode()).hexdigest()[:16]
    folder = platformdirs.user_cache_path("seedswarm", appauthor=False) / f"browser-{pins}"
    try:
        if not _is_intact(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(folder.with_suffix(".lock")):
                # Another command may have held the lock for the same purpose.
                if not _is_intact(folder):
                    log.info("fetching Python for browsers (15 MB) into %s; this is needed only once", folder)
                    _fill(folder)
    except (OSError, HTTPException, UserError) as error:
        raise UserError(
            f"cannot fetch Python for browsers: {printable(str(error), 400)}. Try again when online, or copy "
            f"{folder} from a machine that has served with --browser"
        ) from None
    return folder


def packed(files: Mapping[str, bytes]) -> bytes:
    """Some files as a gzipped tar archive, which static/python.js unpacks. The same files give the same bytes."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name in sorted(files):
            entry = tarfile.TarInfo(name)
            entry.size = len(files[name])
            archive.addfile(entry, io.BytesIO(files[name]))
    return compressed(buffer.getvalue())


def compressed(data: bytes) -> bytes:
    return gzip.compress(data, 6, mtime=0)


def _is_intact(folder: Path) -> bool:
    with suppress(OSError):
        return (folder / _DIGEST_FILE).read_bytes() == digest_path(folder).encode()
    return False


def _fill(folder: Path) -> None:
    files = {f"{LARGE}/packages.tar": packed(dict(_wheels_files()))}
    for pin, digest in SCRIPTS.items():
        package = pin.rpartition("@")[0]
        for name, data in _package_files(pin, digest):
            if package == "pyodide" and name in _PYODIDE_FILES:
                files[f"{LARGE}/{name}"] = compressed(data)
            elif name == "python_stdlib.zip":
                # From a zip, Python would compile each module twice.
                files[f"{LARGE}/library.tar"] = packed(dict(_used_files(io.BytesIO(data))))
            elif package != "pyodide" and (name.endswith(".js") or name.startswith("LICENSE")):
                files[f"{MODULES}/{package}/{name}"] = data
    scratch.remove(folder)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / _DIGEST_FILE).write_bytes(digest_path(folder).encode())


def _package_files(pin: str, digest: str) -> Iterator[tuple[str, bytes]]:
    package, _, version = pin.rpartition("@")
    scope, _, name = package.rpartition("/")
    url = get_download_url(str(PackageURL("npm", scope, name, version)))
    with urllib.request.urlopen(url, timeout=SILENT_SECONDS) as response:
        data = response.read()
    if hashlib.sha256(data).hexdigest() != digest:
        raise UserError(f"the download of {pin} does not have its pinned digest")
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for entry in archive:
            if file := archive.extractfile(entry):
                yield entry.name.removeprefix("package/"), file.read()


def _wheels_files() -> Iterator[tuple[str, bytes]]:
    """The files of all wheels. pip finds them, with the owner's own settings, and checks their digests."""
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "pins.txt")
        pins.write_text("".join(f"{pin} --hash=sha256:{digest}\n" for pin, digest in WHEELS.items()), "ascii")
        target = ["--only-binary=:all:", "--platform", PLATFORM, "--python-version", PYTHON]
        words = ["download", "--quiet", "--no-deps", *target, "--dest", folder, "--requirement", str(pins)]
        ended = subprocess.run(
            [sys.executable, "-P", "-m", "pip", *words], capture_output=True, text=True, errors="replace"
        )
        if ended.returncode:
            raise UserError(f"pip said: {ended.stderr.strip()[-300:]}")
        for wheel in Path(folder).glob("*.whl"):
            yield from ((f"{SITE_PACKAGES}/{name}", data) for name, data in _used_files(wheel))


def _used_files(zipped: Path | io.BytesIO) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(zipped) as archive:
        yield from ((name, archive.read(name)) for name in archive.namelist() if _is_used(name))


def _is_used(name: str) -> bool:
    path = PurePosixPath(name)
    return not (
        name.endswith("/") or path.suffix in _UNUSED_SUFFIXES or _UNUSED_NAMES.intersection(path.parts)
    )
