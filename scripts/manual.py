"""Rewrite the manual's list of commands from their own help, or with --check, fail if it is out of date."""

import argparse
import inspect
import re
import sys
import textwrap
from pathlib import Path

import click

from seedswarm_cli.main import app

ROOT = Path(__file__).resolve().parent.parent
PAGE = Path("docs/reference/commands.md")
BEGIN = "<!-- scripts/manual.py writes what follows from the commands' own help. Edit that, and run the script. -->"
END = "<!-- End of what scripts/manual.py writes. -->"
COLUMNS = 120


def section(name: str, command: click.Command) -> str:
    """Describe one command: how it is called, what it does, and its options."""
    context = click.Context(command)
    arguments = [piece for each in command.params for piece in each.get_usage_pieces(context)]
    rows = [row(each) for each in command.params if isinstance(each, click.Option) and not each.hidden]
    usage = " ".join(["seedswarm", name, *arguments, *(["[OPTIONS]"] if rows else [])])
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    parts = [f"### `{name}`", f"```text\n{usage}\n```"]
    parts += [textwrap.fill(each, COLUMNS, break_on_hyphens=False) for each in paragraphs]
    if rows:
        parts.append("\n".join(["| option | meaning |", "|---|---|", *rows]))
    return "\n\n".join(parts)


def row(option: click.Option) -> str:
    names = [*sorted(option.opts, key=len), *option.secondary_opts]
    spellings = ", ".join(f"`{name}`" if option.is_flag else f"`{name} {option.metavar}`" for name in names)
    sentences = [re.sub(r"\[default: (.*)\]", r"The default is \1.", option.help or "")]
    if option.required:
        sentences.append("Required.")
    if isinstance(option.type, click.IntRange) and option.type.max is not None:
        sentences.append(f"The most is {option.type.max:,}.")
    return f"| {spellings} | {' '.join(sentences)} |"


def renewed(page: str) -> str:
    """The page, with today's commands between its two markers."""
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    sections = [section(name, command) for name, command in app.commands.items()]
    return "\n\n".join([before + BEGIN, *sections, END + after])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    page = (ROOT / PAGE).read_text(encoding="utf-8")
    if not check:
        (ROOT / PAGE).write_text(renewed(page), encoding="utf-8", newline="\n")
    elif renewed(page) != page:
        sys.exit(f"{PAGE} is out of date; run scripts/manual.py")


if __name__ == "__main__":
    main()
