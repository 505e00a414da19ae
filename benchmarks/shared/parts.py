"""The command line of a benchmark that has several parts."""

import argparse
from collections.abc import Callable


def run(description: str | None, *functions: Callable[[], None]) -> None:
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=parts, action="append")
    for name in parser.parse_args().only or parts:
        print(f"\n{name}: {parts[name].__doc__ or ''}", flush=True)
        parts[name]()
