"""A small Connect Four engine that plays two sets of its weights against each other.

It reads a line such as `a.centre=3 ... b.centre=5 ... sample=7`, plays one random opening with each side moving first,
and prints the games that `b` won less those that it lost. `python3 connect4.py TUNED.json` measures the Elo that an
exported result gains over the start in connect4.toml.
"""

import json
import math
import random
import sys
import tomllib
from pathlib import Path

# A board is a number with 7 bits for each column, of which the top one stays empty.
COLUMNS, HEIGHT = 7, 7
BOTTOM = sum(1 << HEIGHT * column for column in range(COLUMNS))
BOARD = BOTTOM * 0b111111
COLUMN = [0b111111 << HEIGHT * column for column in range(COLUMNS)]
ODD_ROWS, LOW_ROWS = BOTTOM * 0b010101, BOTTOM * 0b000011
LINES = 1, HEIGHT - 1, HEIGHT, HEIGHT + 1
OPENING_MOVES, MEASURING_MATCHES, WIN = 4, 1000, 10**9


def threats(own: int, filled: int) -> int:
    """The empty squares that would make four in a row."""
    found = 0
    for step in LINES:
        before, after = (own << step) & (own << 2 * step), (own >> step) & (own >> 2 * step)
        found |= before & (own << 3 * step | own >> step) | after & (own >> 3 * step | own << step)
    return found & BOARD & ~filled


def worth(own: int, filled: int, began: bool, weights: dict[str, int]) -> int:
    own_threats = threats(own, filled)
    features = {
        "centre": own & COLUMN[3],
        "inner": own & (COLUMN[2] | COLUMN[4]),
        "edge": own & (COLUMN[0] | COLUMN[6]),
        "low": own & LOW_ROWS,
        "row_pair": own & own >> HEIGHT,
        "column_pair": own & own >> 1,
        "threat": own_threats,
        "timely_threat": own_threats & (ODD_ROWS if began else ~ODD_ROWS),
    }
    return sum(weights[name] * squares.bit_count() for name, squares in features.items())


def moves(filled: int) -> list[int]:
    return [square for column in COLUMN if (square := (filled + BOTTOM) & column)]


def value(move: int, own: int, other: int, weights: dict[str, int]) -> int:
    """What a move is worth, once the opponent's immediate wins are seen."""
    if move & threats(own, own | other):
        return WIN
    began, own = (own | other).bit_count() % 2 == 0, own | move
    filled = own | other
    if threats(other, filled) & (filled + BOTTOM):
        return -WIN
    return worth(own, filled, began, weights) - worth(other, filled, not began, weights)


def game(first: dict[str, int], second: dict[str, int], seed: int) -> int:
    """1 if the side that moves first wins, −1 if it loses, and 0 for a draw."""
    rng, own, other = random.Random(seed), 0, 0
    for turn in range(COLUMNS * (HEIGHT - 1)):
        choices, weights = moves(own | other), second if turn % 2 else first
        rng.shuffle(choices)
        values = [turn >= OPENING_MOVES and value(move, own, other, weights) for move in choices]
        if max(values) == WIN:
            return -1 if turn % 2 else 1
        own, other = other, own | choices[values.index(max(values))]
    return 0


def match(a: dict[str, int], b: dict[str, int], seed: int) -> int:
    return game(b, a, seed) - game(a, b, seed)


def measure(path: str) -> None:
    ranges = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["objective"][
        "parameters"
    ]
    start, tuned = {name: each["start"] for name, each in ranges.items()}, json.loads(Path(path).read_bytes())
    score = 0.5 + sum(match(start, tuned, -1 - seed) for seed in range(MEASURING_MATCHES)) / (
        4 * MEASURING_MATCHES
    )
    print(f"{400 * math.log10(score / (1 - score)):+.0f} Elo in {2 * MEASURING_MATCHES} games")


def answer_lines() -> None:
    for line in sys.stdin:
        values = {name: int(number) for name, number in (word.split("=") for word in line.split())}
        a, b = (
            {name[2:]: each for name, each in values.items() if name.startswith(side)}
            for side in ("a.", "b.")
        )
        print(match(a, b, values["sample"]), flush=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else answer_lines()
