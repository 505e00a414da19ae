"""The bytes that a volunteer sends and receives in a generation, with a thousand parameters and ten million.

It counts TCP payload over real gRPC with TLS, once the run has settled. The objective waits 2 ms.

Target: 350 bytes for `vote`. For `gradient`, 250, and one for each direction and five for each loss.
"""

from dataclasses import dataclass

from benchmarks.shared import steady_state
from benchmarks.shared.targets import require
from seedswarm_harness.scenario import Scenario

DIRECTIONS = 16
SEARCHES = {"vote": "population = 8, ballots = 4", "gradient": f"population = {2 * DIRECTIONS}"}


@dataclass(frozen=True)
class Traffic:
    bytes: float
    evaluations: float
    allowed: float


def measure(use: str, parameters: int, generations: int = 64) -> Traffic:
    text = f"""
    objective = {{ use = "sphere", dimensions = {parameters}, dtype = "float32", wait = 0.002 }}
    strategy = {{ use = "{use}", {SEARCHES[use]} }}
    """
    found = steady_state.measure(text, Scenario.simple(1), 12, generations)
    evaluations = found.evaluations["node-1"]
    allowed = 350 if use == "vote" else 250 + DIRECTIONS + 5 * evaluations
    return Traffic(found.bytes["node-1"], evaluations, allowed)


def main() -> None:
    print("strategy  parameters  evaluations  bytes  allowed  parameter averaging")
    is_within = True
    for use in SEARCHES:
        for parameters in (1000, 10_000_000):
            found = measure(use, parameters)
            print(
                f"{use:<8}  {parameters:>10,}  {found.evaluations:>11.1f}  {found.bytes:>5.0f}  "
                f"{found.allowed:>7.0f}  {2 * 4 * parameters:>19,}",
                flush=True,
            )
            is_within &= found.bytes <= found.allowed
    require(traffic=is_within)


PARTS = [main]
