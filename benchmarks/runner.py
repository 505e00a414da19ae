"""Lists the benchmarks from their docstrings, and runs one by name."""

import ast
import difflib
import importlib
import inspect
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

FOLDER = Path(__file__).parent
GROUPS = "search", "learning", "network", "faults", "overheads", "constants"
# For each extra of seedswarm, the modules of it that benchmarks import.
EXTRAS = {
    "digits": ("sklearn",),
    "mujoco": ("mujoco",),
    "torch": ("torch",),
    "lm": ("torch", "transformers"),
    "dev": ("playwright",),
    "rivals": ("cma", "cocoex", "dfols", "evosax", "evotorch", "optimagic", "optuna", "sklearn", "spotpy"),
}


@dataclass(frozen=True)
class Benchmark:
    """A benchmark's file. Only `command` imports it."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.stem.replace("_", "-")

    @property
    def group(self) -> str:
        return self.path.parent.name

    def field(self, label: str) -> str:
        """The docstring's paragraph that begins with a label and a colon, or nothing."""
        paragraphs = docstring(self.path).split("\n\n")
        return next((each.split(": ", 1)[1] for each in paragraphs if each.startswith(f"{label}: ")), "")

    def missing(self) -> list[str]:
        """The modules of its extra that are not installed."""
        extra = self.field("Extra")
        return [module for module in EXTRAS[extra] if not find_spec(module)] if extra else []

    def command(self) -> click.Command:
        module = importlib.import_module(f"{__package__}.{self.group}.{self.path.stem}")
        parts = {each.__name__.replace("_", "-"): each for each in module.PARTS}
        options = list(getattr(module, "OPTIONS", ()))
        titles = {name: f"{name}: {inspect.getdoc(each)}" for name, each in parts.items() if len(parts) > 1}
        if titles:
            choice = click.Choice(list(parts))
            options.append(click.Option(["--part"], type=choice, multiple=True, help="Run only this part."))

        def run(part: tuple[str, ...] = (), **given: Any) -> None:
            for name in part or parts:
                if titles:
                    print(f"\n{titles[name]}", flush=True)
                wanted = inspect.signature(parts[name]).parameters
                parts[name](**{key: value for key, value in given.items() if key in wanted})

        text = "\n\n".join([docstring(self.path), *titles.values()])
        return click.Command(self.name, {"show_default": True}, run, options, text)


def docstring(path: Path) -> str:
    return ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""


def catalogue() -> dict[str, Benchmark]:
    found = (Benchmark(path) for group in GROUPS for path in sorted((FOLDER / group).glob("[a-z]*.py")))
    return {each.name: each for each in found}


def listing() -> str:
    lines, benchmarks = ["Usage: scripts/bench NAME [--help] [OPTIONS]"], catalogue().values()
    for group in GROUPS:
        lines += ["", docstring(FOLDER / group / "__init__.py").removesuffix(".")]
        for each in benchmarks:
            if each.group == group:
                mark = "*" if each.field("Target") else " "
                lines.append(f"{mark} {each.name:18}{docstring(each.path).splitlines()[0]}")
    return "\n".join(
        [*lines, "", "* It checks a target, which its --help states, and fails if that is missed."]
    )


def main(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help"):
        print(listing())
        return
    (name, *options), benchmarks = words, catalogue()
    if name not in benchmarks:
        guess = "".join(
            f" Did you mean {each}?" for each in difflib.get_close_matches(name, benchmarks, 1, 0.5)
        )
        sys.exit(f"error: no benchmark is named {name!r}.{guess} `scripts/bench` lists them all.")
    if missing := benchmarks[name].missing():
        extra = benchmarks[name].field("Extra")
        sys.exit(f"error: {name} needs {', '.join(missing)}. To install that, run: scripts/setup {extra}")
    benchmarks[name].command().main(options, prog_name=f"scripts/bench {name}")
