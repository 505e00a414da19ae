"""The right answers of SmolLM2, after an anchor and two nodes on dial-up have taught it by a reward.

It runs examples/lm/reviews.toml, with one node held to AVX2. It downloads the model (270 MB) once.

Target: from under 10% right to over 80%, within 30 minutes and 200 kB a node. Both nodes stay trusted, and
transformers alone gets the same answers from the export.

Extra: lm
"""

import asyncio
import json
import runpy
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click

from benchmarks.shared.commands import Shell
from benchmarks.shared.paths import EXAMPLES
from benchmarks.shared.targets import require
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm_harness import Link, Proxy

EXAMPLE = EXAMPLES / "lm"
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
NODES = {"usual": {}, "avx2": AVX2 | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}}
SECONDS, BYTES = 1800, 200_000

# With -I and -S, Python reads no .pth file, and so cannot find an editable install.
ANSWERING = """
import importlib.util, json, sys
packages, name, prompts, new_tokens = json.loads(sys.argv[1])
sys.path.append(packages)
assert not importlib.util.find_spec("seedswarm")
import transformers
chat = transformers.pipeline("text-generation", name, dtype="float32" if "/" in name else "auto")
asked = [[{"role": "user", "content": prompt}] for prompt in prompts]
replies = chat(asked, max_new_tokens=new_tokens, do_sample=False)
print(json.dumps([reply[0]["generated_text"][-1]["content"] for reply in replies]))
"""


def answers(model: object, prompts: list[str], new_tokens: object, folder: Path) -> list[str]:
    given = json.dumps([sysconfig.get_path("purelib"), model, prompts, new_tokens])
    command = [sys.executable, "-I", "-S", "-c", ANSWERING, given]
    return list(json.loads(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)))


async def train(shell: Shell) -> dict[str, int]:
    """Run the swarm, and return each node's traffic."""
    server = shell.serve("--workers", 1, "--wait-for", len(NODES))
    invite, proxies, nodes = Invite.decode(shell.invites(server)[0]), {}, []
    async with AsyncExitStack() as stack:
        for name, env in NODES.items():
            proxy = Proxy(split_address(shell.address), Link.parse("dialup"))
            proxies[name] = await stack.enter_async_context(proxy)
            own = replace(invite, addresses=(proxy.address,)).encode()
            nodes.append(shell.join(own, name, "--kit", "run.kit", "--yes", **env))
        for command in (server, *nodes):
            await asyncio.to_thread(command.succeed, 2 * SECONDS)
    print(*(line for line in server.err.splitlines() if "set aside" in line or "trusted" in line), sep="\n")
    return {name: proxy.bytes_up + proxy.bytes_down for name, proxy in proxies.items()}


def main(key: tuple[str, ...]) -> None:
    with Shell.temporary() as shell:
        shutil.copytree(EXAMPLE, shell.folder, dirs_exist_ok=True)
        text = (EXAMPLE / "reviews.toml").read_text()
        shell.write("run.toml", text.replace("[objective]", "\n".join(["[objective]", *key])))
        shell.run("pack", "run.toml", "-o", "run.kit")
        start = time.monotonic()
        traffic = asyncio.run(train(shell))
        seconds, status = time.monotonic() - start, shell.status()
        shell.run("export", "run", "-o", "tuned/")
        evaluated, run = (
            shell.json("evaluate", "run", "--samples", 1),
            RunFile.read(shell.folder / "run.toml"),
        )
        examples = [each.example.fields() for each in build(run.proposal, run.local).objective.held_out]
        prompts, keys = [example["prompt"] for example in examples], run.proposal.keys
        texts = [
            answers(model, prompts, keys["max_new_tokens"], shell.folder)
            for model in (keys["model"], "tuned")
        ]

    score = runpy.run_path(str(EXAMPLE / "reward.py"))["score"]
    rewards = [list(map(score, each, examples)) for each in texts]
    before, after = (each.count(1) / len(each) for each in rewards)
    print(f"{status['generation']} generations in {seconds / 60:.1f} minutes")
    print(f"right answers to {len(prompts)} held-out prompts: {before:.1%} -> {after:.1%}")
    print(
        f"held-out reward: {evaluated['report']['reward']:.4f}; of the exported folder, {fmean(rewards[1]):.4f}"
    )
    for node in status["nodes"]:
        print(
            f"{node['name']}: {node['state']}, {node['evaluations']} evaluations, {traffic.get(node['name'], 0):,} B"
        )
    exported = dict(zip(prompts, texts[1], strict=True))
    require(
        answers=before < 0.1 and after > 0.8,
        time=seconds < SECONDS,
        traffic=max(traffic.values()) < BYTES,
        trust={node["state"] for node in status["nodes"]} == {"anchor", "trusted"},
        export=fmean(rewards[1]) == evaluated["report"]["reward"]
        and all(exported[each["prompt"]] == each["completion"] for each in evaluated["completions"]),
    )


PARTS = [main]
OPTIONS = [
    click.Option(
        ["--key"], multiple=True, help="""One more line for [objective], such as 'dtype = "bfloat16"'."""
    )
]
