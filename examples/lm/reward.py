"""The reward of reviews.toml."""

import re

ANSWERS = {"good", "bad"}


def score(completion, example):
    """1 for the right word alone. Partial credit shows the way there, which a model would not find by chance."""
    words = re.findall(r"\w+", completion.lower())
    named = ANSWERS.intersection(words)
    if len(named) != 1:
        return 0.0
    return (1.0 if example["answer"] in named else 0.3) * (0.5 + 0.5 / len(words))
