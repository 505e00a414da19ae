"""The loss, traffic and memory of two nodes on dial-up that fine-tune all of distilgpt2.

It needs Linux, for /proc, and downloads the model (350 MB) once.

Target: the held-out loss falls by a fifth, for under 1 MB of traffic. The exported seeds rebuild the nodes' weights.
A node needs no more memory than inference and 1.5 copies of the weights.

Extra: lm
"""

import json
import os
import subprocess
import sys

from benchmarks.shared.commands import Shell
from benchmarks.shared.paths import EXAMPLES
from benchmarks.shared.peak_memory import peak, watch
from benchmarks.shared.targets import require
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.seeds_file import SeedsFile

RUN = EXAMPLES / "lm/tickets.toml"
DATA = RUN.with_name("tickets.jsonl")
MB = 1e6

# The same examples in batches of the same size, with nothing of seedswarm.
INFERENCE = """
import json, sys, torch, transformers
name, data, batch = sys.argv[1], sys.argv[2], int(sys.argv[3])
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
tokenizer.pad_token = tokenizer.eos_token
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
texts = [record["prompt"] + record["completion"] for record in map(json.loads, open(data))]
with torch.no_grad():
    for at in range(0, len(texts), batch):
        model(**tokenizer(texts[at : at + batch], padding=True, return_tensors="pt"), use_cache=False)
print(open("/proc/self/status").read())
"""


def main() -> None:
    keys = RunFile.read(RUN).proposal.keys
    arguments = [str(keys["model"]), str(DATA), str(keys["batch"])]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    inference = peak(
        subprocess.check_output([sys.executable, "-c", INFERENCE, *arguments], env=env, text=True)
    )
    with Shell.temporary() as shell:
        command = shell.start("simulate", RUN, "--nodes", 2, "--link", "dialup", "--dir", "run", "--json")
        memories = watch(command, lambda: shell.status()["generation"] >= 8)
        result = json.loads(command.succeed())
        before = shell.json("evaluate", "run", "--at", 0, "--samples", 1)["report"]["loss"]
        shell.run("export", "run", "-o", "model.seeds")
        named = "--set", f"model={keys['model']}", "--set", f"data={DATA}"
        rebuilt = shell.json("evaluate", "model.seeds", *named, "--samples", 1)["digest"]
        size = (shell.folder / "model.seeds").stat().st_size
        weights = 4 * SeedsFile.read(shell.folder / "model.seeds").genesis.contents.description.count

    after, traffic = result["report"]["loss"], result["bytes_up"] + result["bytes_down"]
    digests, allowed = {node["digest"] for node in result["nodes"]}, inference + 1.5 * weights
    print(f"{result['generation']} generations in {result['seconds']:.0f} s")
    print(f"held-out loss   {before:.2f} -> {after:.2f}")
    print("evaluations    ", ", ".join(f"{node['name']} {node['evaluations']}" for node in result["nodes"]))
    print(f"digests         {', '.join(digests)}")
    print(f"rebuilt         {rebuilt}, from {size:,} bytes")
    print(f"traffic         {traffic:,} bytes")
    print(
        f"inference       {inference / MB:,.0f} MB, weights {weights / MB:,.0f} MB, allowed {allowed / MB:,.0f} MB"
    )
    for memory in memories:
        parts = (
            f"{memory.node / MB:,.0f} + worker {memory.worker / MB:,.0f} - shared {memory.shared / MB:,.0f}"
        )
        copies = (memory.total - inference) / weights
        print(f"a node's peak   {parts} = {memory.total / MB:,.0f} MB: inference + {copies:.2f} copies")
    require(
        loss=after < 0.8 * before,
        digests=digests == {rebuilt},
        traffic=traffic < MB,
        memory=len(memories) == len(result["nodes"]) and all(memory.total <= allowed for memory in memories),
    )


PARTS = [main]
