"""Runs SWMM on one set of parameters, and prints how far each flow at the outfall is from the observed one.

Like most wrappers, it writes the simulator's input file, runs the simulator, and reads its output file.
"""

import csv
from pathlib import Path

from swmm.toolkit import output, shared_enum, solver


def simulated_flows(values: dict[str, str]) -> list[float]:
    Path("storm.inp").write_text(Path("model/template.inp").read_text().format(**values))
    solver.swmm_run("storm.inp", "storm.rpt", "storm.out")
    results = output.init()
    output.open(results, "storm.out")
    last = output.get_times(results, shared_enum.Time.NUM_PERIODS) - 1
    flows = output.get_system_series(results, shared_enum.SystemAttribute.OUTFALL_FLOWS, 0, last)
    output.close(results)
    return flows


if __name__ == "__main__":
    flows = simulated_flows(dict(word.split("=") for word in input().split()))
    with Path("observed.csv").open() as file:
        observed = [float(row["litres_per_second"]) for row in csv.DictReader(file)]
    # SWMM leaves its last line unfinished.
    print("\nresiduals =", *(flow - seen for flow, seen in zip(flows, observed, strict=True)))
    print("peak_flow =", max(flows))
