"""Workers on a Ray cluster. Each is an ordinary worker process, which an actor starts and passes requests to.

So a time-out, a crash and the objective's output are the same there as on the node's own machine.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import Any

import ray

from seedswarm.core.errors import UserError, printable
from seedswarm.core.wire.reported import Reported
from seedswarm.sandbox.refusals import Refusal
from seedswarm_node.workers import messages
from seedswarm_node.workers.errors import CrashError, GoneError
from seedswarm_node.workers.process import Process
from seedswarm_node.workers.replies import Built
from seedswarm_node.workers.runner import Answers

# Left alone, Ray tries a wrong address for many minutes.
CONNECT_SECONDS = 10.0


class _WorkerHost:
    """The Ray actor: it starts one worker process on its machine, and passes requests to it."""

    async def spawn(self, polite: bool) -> str:
        self._process = await Process.spawn(1, polite)
        return ray.get_runtime_context().get_node_id()[:8]

    async def call(self, method: str, *arguments: object) -> Any:
        try:
            return await getattr(self._process, method)(*arguments), None
        except (CrashError, UserError, OSError) as error:
            return None, error

    async def drop(self, lease: int) -> None:
        self._process.drop(lease)


class _RemoteWorker:
    """The node's end of a worker on the cluster."""

    def __init__(self, handle: Any, machine: str) -> None:
        self._handle = handle
        self.place, self.is_unwatched = f"on Ray's machine {machine}: ", False

    async def build(self, request: messages.Build) -> Built:
        return await self._call("build", request)

    async def attach(self, request: messages.Attach) -> None:
        await self._call("attach", request)

    async def follow(self, request: messages.Follow) -> bool:
        return await self._call("follow", request)

    async def evaluate(self, request: messages.Evaluate) -> Answers:
        return await self._call("evaluate", request)

    async def report(self, request: messages.Report) -> Reported:
        return await self._call("report", request)

    def drop(self, lease: int) -> None:
        self._handle.drop.remote(lease)

    def refusals(self) -> list[Refusal]:
        return []

    async def wait(self) -> None:
        with suppress(CrashError):
            await self._call("wait")

    async def end(self) -> None:
        # Only the actor can end what the objective has started. Without it, the worker ends with its pipe.
        with suppress(CrashError, TimeoutError):
            await asyncio.wait_for(self._call("end"), CONNECT_SECONDS)
        ray.kill(self._handle)

    async def _call(self, method: str, *arguments: object) -> Any:
        result, error = await _result(self._handle.call.remote(method, *arguments))
        if error:
            raise error
        return result


async def _result(reference: Any) -> Any:
    try:
        return await reference
    except ray.exceptions.RayError as error:
        raise GoneError(_last_line(error)) from None


def _last_line(error: Exception) -> str:
    """The last line of an error's message, since Ray's hold whole tracebacks."""
    return printable((str(error).strip() or type(error).__name__).splitlines()[-1], 300)


class Cluster:
    """Starts workers on a Ray cluster, and counts how many it has room for."""

    def __init__(self, gpu: bool, memory_bytes: int) -> None:
        self._takes = {"CPU": 1, "GPU": int(gpu), "memory": memory_bytes}
        self._actor = ray.remote(num_cpus=1, num_gpus=int(gpu), memory=memory_bytes)(_WorkerHost)
        self.wants = f"a CPU{', a GPU' * gpu} and {memory_bytes / 1e9:.1f} GB of memory"

    @staticmethod
    async def connect(address: str) -> None:
        """Connect to a running cluster. The address is checked first: given "local" or "", Ray would start one."""
        try:
            if address != "auto":
                await _reach(address)
            # In a thread, Ray also leaves the node's signal handlers alone.
            await asyncio.to_thread(ray.init, address, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise UserError(f"cannot join the Ray cluster at {address}: {_last_line(error)}") from None

    async def room(self) -> int:
        """The workers that the cluster's machines could hold, were they otherwise idle."""
        machines = [each["Resources"] for each in await asyncio.to_thread(ray.nodes) if each["Alive"]]
        takes = [(name, amount) for name, amount in self._takes.items() if amount]
        return sum(min(int(has.get(name, 0) // amount) for name, amount in takes) for has in machines)

    async def spawn(self, polite: bool) -> _RemoteWorker:
        """Start a worker, waiting for as long as the cluster has no room."""
        handle = self._actor.remote()
        try:
            return _RemoteWorker(handle, await _result(handle.spawn.remote(polite)))
        except BaseException:
            ray.kill(handle)
            raise

    @staticmethod
    async def leave() -> None:
        await asyncio.to_thread(ray.shutdown)


async def _reach(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >> 16:
        raise ValueError("give its head as HOST:PORT, or auto on one of its machines")
    _, writer = await asyncio.wait_for(asyncio.open_connection(host.strip("[]"), int(port)), CONNECT_SECONDS)
    writer.close()
