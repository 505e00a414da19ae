"""Reads numbers as C, Python or Fortran print them."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import printable

# Fortran writes D for E, and leaves the letter out before an exponent of three digits.
_NUMBER = re.compile(
    r"(?P<digits>[+-]?(?:\d+\.?\d*|\.\d+))(?:[ed](?P<power>[+-]?\d+)|(?P<long>[+-]\d{3}))?"
    r"|(?P<word>[+-]?(?:nan|inf|infinity))",
    re.IGNORECASE | re.ASCII,
)
_PLAIN = re.compile(r"[-+.\deE\s]*", re.ASCII)
# A comma before a digit parts two numbers only if a decimal point shows that it is not one itself.
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])-?\d+,\d+(?![\d.,])")
_LIST_MARKS = str.maketrans(",[]", "   ")


def number_in(text: str) -> float | None:
    """The number that a text is."""
    if not (match := _NUMBER.fullmatch(text)) or (match["long"] and "." not in match["digits"]):
        return None
    return float(match["word"] or f"{match['digits']}e{match['power'] or match['long'] or 0}")


def numbers_in(text: str) -> Floats:
    """The numbers of a list, with spaces, commas or brackets between. Raises ValueError with any other word."""
    if "," in text and (match := _DECIMAL_COMMA.search(text)):
        raise ValueError(printable(match[0], 40))
    words = (text := text.translate(_LIST_MARKS)).split()
    if _PLAIN.fullmatch(text):
        with suppress(ValueError):
            return np.array(words, np.float64)
    numbers = list(map(number_in, words))
    if None in numbers:
        raise ValueError(printable(words[numbers.index(None)], 40))
    return np.array(numbers, np.float64)
