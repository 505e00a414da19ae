"""Quotes a command line for PowerShell, as `shlex.join` does for a Unix shell."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Any other word may mean something to PowerShell: it splits `-a.b`, and makes a list of `a,b`.
_PLAIN = re.compile(r"(\w|\.[\\/])[\w.:=\\/-]*|--?[a-z][a-z-]*", re.ASCII)
# It takes these for single quotes too.
_QUOTES = re.compile("['‘’‚‛]")


def powershell(words: Sequence[str]) -> str:
    line = " ".join(word if _PLAIN.fullmatch(word) else _quoted(word) for word in words)
    # By itself, a quoted word at the start is only text.
    return f"& {line}" if line.startswith("'") else line


def _quoted(word: str) -> str:
    return "'" + _QUOTES.sub(r"\g<0>\g<0>", word) + "'"
