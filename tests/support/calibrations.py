"""A small calibration with every kind of parameter, for the tests of the page's answer."""

import sys

from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.folder import RunFolder
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

# A kettle cools towards a room of 21.37 degrees at a rate of 0.1. The gauge's offset is 0, which its range excludes.
# The program fails where the room is hot, and quotes the values. It waits while there is the file that $HOLD names.
PROGRAM = """
import math, os, sys, time
for line in sys.stdin:
    given = dict(word.split("=") for word in line.split())
    room, rate, offset = (float(given[name]) for name in ("room", "rate", "offset"))
    if room > 40:
        sys.exit(f"<b>too hot</b> at room={room}")
    while abs(room - 21.37) < 0.3 and os.path.exists(os.environ.get("HOLD", "")):
        time.sleep(0.05)
    fall = lambda t: math.exp(-rate * t) if given["law"] == "newton" else 1 / (1 + rate * t)
    heat = lambda t: 21.37 + (90 - 21.37) * math.exp(-0.1 * t) + 0.3 * math.sin(7 * t * t)
    print("residuals =", *(room + (90 - room) * fall(t) - heat(t) for t in range(40)), offset, flush=True)
"""
RUN = f"""
name = "kettle"
seed = 1
[objective]
use = "command"
program = "{"python" if sys.platform == "win32" else "python3"} -IS kettle.py"
keep_running = true
[objective.parameters]
room = {{ min = 0, max = 50, start = 39 }}
rate = {{ min = 0.001, max = 1, log = true }}
offset = {{ min = 0.5, max = 2 }}
law = {{ choices = ["newton", "power"] }}
litres = {{ min = 2, max = 2 }}
unused = {{ min = 0, max = 1 }}
"""


def simulate(path, text, files, nodes=2):
    """Play a run to its end in virtual time, with reports, and return its folder. `files` are written beside that."""
    for name, content in files.items():
        (path.parent / name).write_text(content)
    with RunFolder.claim(path) as folder:
        swarm = VirtualSwarm(RunFile.parse(text, path.parent), Scenario((Group(nodes=nodes),)), folder)
        swarm.coordinator.core.reports.begin()
        assert swarm.run(1e5)
    return path
