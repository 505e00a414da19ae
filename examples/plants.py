"""Writes plants.csv, the table of plants.toml and harvest.toml. The data is synthetic: no plant was measured."""

import csv
import random
from pathlib import Path

# Mean leaf length and width in centimetres, and harvest in grams.
VARIETIES = {"broad": (7.0, 4.2, 1200), "dwarf": (4.5, 2.4, 600), "slender": (8.5, 2.2, 900)}
SOILS = {"clay": 0.9, "loam": 1.2, "sand": 0.7}

draw = random.Random(1)
with Path(__file__).with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
    table = csv.writer(file, lineterminator="\n")
    table.writerow(["plot", "leaf length", "leaf width", "soil", "watered", "harvest", "variety"])
    for plot in range(1, 301):
        variety, soil, watered = draw.choice(list(VARIETIES)), draw.choice(list(SOILS)), draw.random() < 0.5
        length, width, harvest = VARIETIES[variety]
        size = draw.gauss(1, 0.1)
        harvest *= size * SOILS[soil] * (1.3 if watered else 1) * draw.gauss(1, 0.04)
        leaf = (f"{mean * size * draw.gauss(1, 0.08):.2f}" for mean in (length, width))
        table.writerow([f"P{plot}", *leaf, soil, "yes" if watered else "no", round(harvest), variety])
