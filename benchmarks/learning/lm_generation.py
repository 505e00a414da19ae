"""The speed and memory of a node that generates text with SmolLM2, beside plain batched inference.

The two run at the same time, on a core each, since a virtual machine's speed drifts. A node's figure covers a whole
generation of a real run: its parent, its rewards, its messages and its step. It needs Linux, for /proc.

Target: at least 85% of plain inference's tokens a second, and five times those of one candidate at a time. A node
needs no more memory than inference and one copy of the trained weights.

Extra: lm
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import transformers

from benchmarks.shared.commands import Shell
from benchmarks.shared.peak_memory import peak, watch
from benchmarks.shared.targets import require
from seedswarm.storage.store import Store

MODEL, NEW_TOKENS, MB = "HuggingFaceTB/SmolLM2-135M-Instruct", 32, 1e6
HEROES = "fox", "king", "ship", "baker", "robot", "storm", "tree", "child"
PROMPTS = [f"Write a long story about a {hero}." for hero in HEROES]
RUN = f"""
[objective]
use = "causal_lm"
model = "{MODEL}"
data = "prompts.jsonl"
reward = "reward.py:score"
max_new_tokens = {NEW_TOKENS}
batch = %d
[strategy]
%s
"""
REWARD = """
import json, time
def score(completion, example):
    with open("%s", "a") as log:
        print(json.dumps([time.time(), completion]), file=log)
    return len(completion)
"""
# With nothing of seedswarm.
INFERENCE = """
import json, sys, time, torch, transformers
name, prompts, new_tokens = json.loads(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
inputs = tokenizer.apply_chat_template(
    chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
)
while True:
    start = time.time()
    output = model.generate(**inputs, max_new_tokens=new_tokens, do_sample=False)
    texts = tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    print(json.dumps([start, time.time(), texts, open("/proc/self/status").read()]), flush=True)
"""


class Figures(NamedTuple):
    """Tokens a second and peak bytes, of the node and of plain inference; and the bytes of the trained weights."""

    speed: float
    memory: int
    plain_speed: float
    plain_memory: int
    weights: int


def tokens(texts: list[str]) -> int:
    return sum(map(len, tokenizer()(texts, add_special_tokens=False).input_ids))


@cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@contextmanager
def inference(rows: int) -> Iterator[Callable[[float, float], tuple[float, int]]]:
    """Generate batch after batch. Gives a function for the tokens a second between two times, and the peak bytes."""
    given = json.dumps([MODEL, (PROMPTS * rows)[:rows], NEW_TOKENS])
    env = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

    def measure(first: float, last: float) -> tuple[float, int]:
        made, peaks = 0.0, []
        for start, end, texts, status in map(json.loads, process.stdout or ()):
            made += tokens(texts) * max(0, min(end, last) - max(start, first)) / (end - start)
            peaks.append(peak(status))
            if end > last:
                return made / (last - first), peaks[0]
        sys.exit("plain inference ended")

    command = [sys.executable, "-c", INFERENCE, given]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, pipesize=1 << 20) as process:
        try:
            yield measure
        finally:
            process.kill()


def beside_inference(candidates: int, batch: int, strategy: str) -> Figures:
    """Measure a run's second generation."""
    with (
        Shell.temporary() as shell,
        inference(candidates * batch) as plain,
    ):
        log, reached = shell.folder / "completions", {}
        shell.write("run.toml", RUN % (batch, strategy))
        shell.write("reward.py", REWARD % log)
        shell.write("prompts.jsonl", "".join(json.dumps({"prompt": prompt}) + "\n" for prompt in PROMPTS))

        def done() -> bool:
            reached.setdefault(shell.status()["generation"], time.time())
            return 2 in reached

        server = shell.serve("--workers", 1, OMP_NUM_THREADS="1")
        memories = watch(server, lambda: 1 in reached, done)
        if 2 not in reached:
            sys.exit(server.err)
        texts = [
            text for at, text in map(json.loads, log.read_text().splitlines()) if reached[1] < at < reached[2]
        ]
        with Store.existing(shell.folder / "run") as store:
            genesis = store.genesis()
        assert genesis
        ours, weights = tokens(texts) / (reached[2] - reached[1]), 4 * genesis.contents.description.count
        return Figures(ours, memories[0].total, *plain(reached[1], reached[2]), weights)


def main() -> None:
    alone = beside_inference(1, 2, 'noise = "walsh"\npopulation = 4').speed
    print(f"one candidate at a time, 2 prompts: {alone:.1f} tokens/s", flush=True)
    shares, gains, all_copies = [], [], []
    for candidates, batch, strategy in ((64, 2, "population = 64\nunit = 32"), (8, 4, "population = 64")):
        ours, our_bytes, plain, plain_bytes, weights = beside_inference(candidates, batch, strategy)
        copies = (our_bytes - plain_bytes) / weights
        print(
            f"{candidates} candidates × {batch} prompts a pass: {ours:.0f} tokens/s, {ours / plain:.0%} of plain "
            f"inference's {plain:.0f}, and {ours / alone:.1f}× one at a time; {our_bytes / MB:,.0f} MB: inference's "
            f"{plain_bytes / MB:,.0f} and {copies:.2f} copies of the {weights / MB:,.0f} MB that are trained",
            flush=True,
        )
        shares.append(ours / plain)
        gains.append(ours / alone)
        all_copies.append(copies)
    require(speed=min(shares) >= 0.85, gain_from_batches=min(gains) >= 5, memory=max(all_copies) <= 1)


PARTS = [main]
