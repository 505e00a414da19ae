"""Follows a guide of the manual as a reader would: saves its files, runs its commands, and compares what they print.

A block whose paragraph ends in "as `NAME`:" is a file. In a `console` block, each line after `$ ` is a command, and the
lines below it are some of what it prints. There, `...` stands for any text, and what is `VARYING` for any of its kind.
"""

import re
import shlex
import subprocess
from dataclasses import dataclass, field

from benchmarks.shared.commands import free_address, wait_for
from support import ROOT

BLOCK = re.compile(r"(?:as\s+`(?P<name>[^`]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL)
EDIT = re.compile(r"In `([^`]+)`, change\s+`([^`]+)`\s+to\s+`([^`]+)`")
GAP = r"\.\.\."
# What differs from run to run: digests, numbers, a table's spacing, how far a node has got, and a search's luck.
VARYING = (
    r"[0-9a-f]{12,}",
    r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?",
    r"\s+",
    r"(?:probation|trusted)",
    r"converged: .*",
)
PAGES = "127.0.0.1:7448", "0.0.0.0:7448", "192.168.1.20:7448"
COORDINATORS = "192.168.1.20:7447", "swarm.example.org:7447"
LOG_TIME = r"[\d-]{10} [\d:]{8}"


@dataclass
class Step:
    line: str
    shown: list[str]
    files: dict[str, str] = field(default_factory=dict)
    edits: list[tuple[str, str, str]] = field(default_factory=list)


def steps_of(name):
    """A guide's commands, each with the files and the edits that come just before it."""
    page = (ROOT / "docs/guides" / f"{name}.md").read_text("utf-8")
    steps, files, edits, end = [], {}, [], 0
    for block in BLOCK.finditer(page):
        edits += EDIT.findall(page[end : block.start()])
        end = block.end()
        if block["name"]:
            files[block["name"]] = block["text"]
        elif block["language"] == "console":
            for part in re.split(r"^\$ ", block["text"], flags=re.MULTILINE)[1:]:
                line, *shown = part.splitlines()
                steps.append(Step(line, shown, files, edits))
                files, edits = {}, []
    return steps


def files_of(name):
    return {file: text for step in steps_of(name) for file, text in step.files.items()}


def pattern(line):
    """What a line of a guide's output may be in another run."""
    parts = re.split(f"({'|'.join([GAP, *VARYING])})", line.strip())
    return "".join(
        ".*"
        if part == "..."
        else next((kind for kind in VARYING if re.fullmatch(kind, part)), re.escape(part))
        for part in parts
    )


class Guide:
    """A test takes the commands in order, and says of each whether to wait for it."""

    def __init__(self, shell, name):
        self.shell, self._steps, self._started = shell, steps_of(name), []
        self.page = free_address()
        # What the test puts in place of the guide's words, such as loopback for a public address.
        self.stand_ins = dict.fromkeys(PAGES, self.page) | dict.fromkeys(COORDINATORS, shell.address)

    def _put_stand_ins(self, text):
        for word, stand_in in self.stand_ins.items():
            text = text.replace(word, stand_in)
        return text

    def _next(self, word):
        step = self._steps.pop(0)
        assert word in step.line
        for name, text in step.files.items():
            self.shell.write(name, text)
        for name, old, new in step.edits:
            text = (self.shell.folder / name).read_text("utf-8")
            assert text.count(old) == 1
            self.shell.write(name, text.replace(old, new))
        return step

    def start(self, name, *more, **env):
        """Start the next command, which is `seedswarm NAME`, with any further words."""
        step = self._next(f"seedswarm {name}")
        command = self.shell.start(*shlex.split(self._put_stand_ins(step.line))[1:], *more, **env)
        self._started.append((step, lambda: command.err + command.out))
        return command

    def run(self, name, *more, seconds=180):
        return self.start(name, *more).succeed(seconds)

    def serve(self):
        """Start `serve` on free ports, and take the invite that it prints for `INVITE`."""
        server = self.start_serving()
        self.stand_ins["INVITE"] = self.shell.invites(server)[0]
        return server

    def start_serving(self):
        return self.start("serve", "--listen", self.shell.address, "--page", self.page)

    def other(self, word):
        """Run the next command, which is not seedswarm's, in a shell."""
        step = self._next(word)
        done = subprocess.run(
            step.line, shell=True, cwd=self.shell.folder, env=self.shell.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        self._started.append((step, lambda: done.stdout))
        return done.stdout

    def wait_for_one_of_two(self):
        wait_for(lambda: "1 of 2 volunteers" in self.shell.status()["reason"])

    def finish(self):
        """Check that every command was run, and printed each line that the guide shows."""
        assert not self._steps
        for step, printed in self._started:
            text = printed()
            for line in map(self._put_stand_ins, step.shown):
                found = re.search(rf"^({LOG_TIME})?\s*{pattern(line)}\s*$", text, re.MULTILINE)
                assert found, f"`{step.line}` did not print {line!r}, but:\n{text}"
