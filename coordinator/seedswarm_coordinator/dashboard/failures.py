"""Groups a run's latest failed evaluations by their cause."""

from __future__ import annotations

import re
from collections.abc import Mapping

from seedswarm.core.errors import without_folders
from seedswarm.objectives.choices import Value
from seedswarm_coordinator.status import Summary
from seedswarm_coordinator.stored_points import UNKNOWN_ERROR, Place

# The page looks at so many of the latest failures, lists so many causes, and gives so many points for each.
LATEST, CAUSES, EXAMPLES = 300, 6, 4
# Errors that differ only in their numbers, such as the values that they quote, have one cause.
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(?:[eEdD][-+]?\d+)?")


def grouped(errors: Mapping[Place, str], values: Mapping[Place, list[Value]]) -> list[Summary]:
    """The commonest causes, each with its count, its latest text, and its latest points whose `values` are known."""
    groups: dict[str, list[Place]] = {}
    for place in sorted(errors, reverse=True):
        groups.setdefault(_NUMBER.sub("", without_folders(errors[place])), []).append(place)
    return [
        {
            "count": len(places),
            "text": without_folders(errors[places[0]]) or UNKNOWN_ERROR,
            "points": [{"generation": at[0], "values": values[at]} for at in places if at in values][
                :EXAMPLES
            ],
        }
        for places in sorted(groups.values(), key=len, reverse=True)[:CAUSES]
    ]
