"""Two nodes on dialup fine-tune distilgpt2: the held-out loss, the traffic and each node's peak memory.

It needs Linux, for /proc, and downloads the model (350 MB) once.
"""

import json
import mmap
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from commands import Command, Shell
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.seeds_file import SeedsFile

RUN = Path(__file__).parents[2] / "examples/lm/tickets.toml"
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


def peak(status: str) -> int:
    """The kernel's record of the most that a process has had resident, so no short peak is missed."""
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def file_pages(pid: int) -> set[tuple[str, int]]:
    """The pages of files that a process has resident."""
    pages = set()
    with Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            if inode != "0":
                start, stop = (int(address, 16) // mmap.PAGESIZE for address in span.split("-"))
                entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * (stop - start), 8 * start), np.uint64)
                # Bit 63 says present, and bit 61 that it is still the file's page and no private copy.
                places = np.flatnonzero(entries >> 61 == 0b101) + int(offset, 16) // mmap.PAGESIZE
                pages.update((f"{device} {inode}", place) for place in places.tolist())
    return pages


@dataclass
class Memory:
    node: int = 0
    worker: int = 0
    shared: int = 0

    @property
    def total(self) -> int:
        return self.node + self.worker - self.shared


def watch(shell: Shell, command: Command) -> list[Memory]:
    found: dict[int, Memory] = {}
    while command.process.poll() is None:
        # By then every node has evaluated, and so maps all that it will.
        settled = shell.status()["generation"] >= 8
        with suppress(psutil.Error, OSError, IndexError):
            for node in psutil.Process(command.process.pid).children():
                for worker in node.children():
                    memory = found.setdefault(node.pid, Memory())
                    peaks = [peak(Path(f"/proc/{one.pid}/status").read_text()) for one in (node, worker)]
                    memory.node, memory.worker = peaks[0], max(memory.worker, peaks[1])
                    if settled and not memory.shared:
                        memory.shared = mmap.PAGESIZE * len(file_pages(node.pid) & file_pages(worker.pid))
        time.sleep(0.1)
    return list(found.values())


def main() -> None:
    keys = RunFile.read(RUN).proposal.keys
    arguments = [str(keys["model"]), str(DATA), str(keys["batch"])]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    inference = peak(
        subprocess.check_output([sys.executable, "-c", INFERENCE, *arguments], env=env, text=True)
    )
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        command = shell.start("simulate", RUN, "--nodes", 2, "--link", "dialup", "--dir", "run", "--json")
        memories, result = watch(shell, command), json.loads(command.succeed())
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
    checks = {
        "loss": after < 0.8 * before,
        "digests": digests == {rebuilt},
        "traffic": traffic < MB,
        "memory": len(memories) == len(result["nodes"])
        and all(memory.total <= allowed for memory in memories),
    }
    if missed := [name for name, holds in checks.items() if not holds]:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
