"""Regenerate the wire stubs from protos/, or with --check, fail if they are out of date."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = Path("seedswarm/core/wire")


def generate(folder: str) -> dict[str, str]:
    plugin = Path(sys.executable).with_name("protoc-gen-mypy")
    options = [
        # The virtual prefix makes the stubs import each other by their place in the package.
        f"--proto_path={PACKAGE.as_posix()}=protos",
        f"--plugin=protoc-gen-mypy={plugin}",
        f"--python_out={folder}",
        f"--mypy_out=quiet:{folder}",
    ]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", *options, "protos/seedswarm.proto"], cwd=ROOT, check=True
    )
    return {path.name: path.read_text(encoding="utf-8") for path in (Path(folder) / PACKAGE).iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    with tempfile.TemporaryDirectory() as folder:
        stubs = generate(folder)
    for name, text in stubs.items():
        path = ROOT / PACKAGE / name
        if not check:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            sys.exit(f"{PACKAGE / name} is out of date; run scripts/protos.py")


if __name__ == "__main__":
    main()
