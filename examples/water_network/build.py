"""Builds model.wasm from driver.c and the water network simulator EPANET, whose source pip fetches.

It needs `pip install ziglang`, which is a C compiler for every system.
"""

import argparse
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# Open Water Analytics, who maintain EPANET, publish its C source within this package.
PACKAGE = "owa-epanet"
VERSION = "2.3.5"
SHA256 = "e857741a6a9f093c7d58f0a57ff2e8efe2a9ac223c1fdd4fa3218079c8b7aac6"


def python(*words: object, task: str) -> None:
    if subprocess.run([sys.executable, "-m", *map(str, words)], check=False).returncode:
        sys.exit(f"error: could not {task}")


def fetch(folder: Path) -> Path:
    """Download and unpack the source. Returns EPANET's folder."""
    (pinned := folder / "pinned.txt").write_text(f"{PACKAGE}=={VERSION} --hash=sha256:{SHA256}\n")
    options = "--quiet", "--no-deps", "--no-binary", PACKAGE, "--dest", folder
    python("pip", "download", *options, "--requirement", pinned, task=f"download {PACKAGE} {VERSION}")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            if member.isfile() and member.name.endswith((".c", ".h", ".dat")):
                (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder / f"{PACKAGE}-{VERSION}" / "EPANET"


def build(epanet: Path, output: Path, *target: str) -> None:
    sources = HERE / "driver.c", *sorted(epanet.glob("src/*.c"))
    # EPANET calls mkstemp, which WASI's headers leave out and driver.c supplies.
    options = "-O2", "-s", "-w", "-Wno-implicit-function-declaration", f"-I{epanet / 'include'}"
    task = f"compile {output.name}; is ziglang installed?"
    python("ziglang", "cc", *target, *options, *sources, "-lm", "-o", output, task=task)
    print(f"built {output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", action="store_true", help="also build model.exe, for this machine alone")
    is_native = parser.parse_args().native
    with tempfile.TemporaryDirectory() as folder:
        epanet = fetch(Path(folder))
        build(epanet, HERE / "model.wasm", "-target", "wasm32-wasi")
        if is_native:
            build(epanet, HERE / "model.exe")


if __name__ == "__main__":
    main()
