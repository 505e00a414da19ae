"""Writes tickets.jsonl: help-desk tickets and the team for each, generated from the lists below."""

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

with Path(__file__).with_name("tickets.jsonl").open("w", encoding="utf-8") as file:
    for complaint, (team, things) in itertools.product(COMPLAINTS, THINGS.items()):
        for thing in things:
            record = {"prompt": complaint.format(thing) + ". Team:", "completion": f" {team}"}
            print(json.dumps(record), file=file)
