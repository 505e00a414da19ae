"""Writes the examples' data, all of it generated from the lists below."""

import itertools
import json
from pathlib import Path

THINGS = {
    "hardware": ["printer", "keyboard", "monitor", "mouse", "laptop", "scanner"],
    "network": ["router", "wifi", "VPN", "firewall", "modem", "proxy"],
    "billing": ["invoice", "refund", "payment", "receipt", "subscription", "discount"],
}
COMPLAINTS = [
    "My {} is wrong",
    "The {} failed again",
    "Please check our {}",
    "Help with the {}",
    "No {} since Monday",
]
REVIEWED = ["film", "hotel", "concert", "soup", "book", "trip", "lesson", "coffee", "garden", "party", "game"]
VERDICTS = {
    "good": [
        "wonderful",
        "superb",
        "lovely",
        "brilliant",
        "a delight",
        "perfect",
        "charming",
        "a joy",
        "great",
    ],
    "bad": [
        "dreadful",
        "boring",
        "terrible",
        "a disaster",
        "horrible",
        "a mess",
        "dull",
        "poor",
        "a letdown",
    ],
}


def write(name, records):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    Path(__file__).with_name(name).write_text(lines, encoding="utf-8")


write(
    "tickets.jsonl",
    (
        {"prompt": complaint.format(thing) + ". Team:", "completion": f" {team}"}
        for complaint, (team, things) in itertools.product(COMPLAINTS, THINGS.items())
        for thing in things
    ),
)
write(
    "reviews.jsonl",
    (
        {"prompt": f"The {thing} was {verdict}. Answer in one word: good or bad?", "answer": answer}
        for thing, (answer, verdicts) in itertools.product(REVIEWED, VERDICTS.items())
        for verdict in verdicts
    ),
)
