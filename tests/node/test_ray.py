import asyncio
import secrets
import subprocess
import sys

import psutil
import pytest
from test_engine import changes_of_the_stored_chain_reach_every_worker, rigged, until

from benchmarks.shared.commands import Shell, free_address
from seedswarm.core.errors import UserError
from support import ROOT, alive, alone, run_text


class LocalCluster:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()

    def resize(self, machines):
        print(machines, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == f"{machines} machines\n"


@pytest.fixture(scope="module")
def loopback():
    with pytest.MonkeyPatch.context() as patch:
        # Otherwise Ray finds its own address by routing to a public one.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield


@pytest.fixture(scope="module")
def cluster(loopback):
    command, pipe = [sys.executable, ROOT / "examples/ray/local_cluster.py"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield LocalCluster(process)


def test_a_node_follows_the_clusters_size_and_loses_no_unit_with_a_worker(cluster, tmp_path):
    async def play():
        async with rigged(tmp_path, ray=cluster.address) as rig:
            pool = rig.engine.pool
            await changes_of_the_stored_chain_reach_every_worker(rig)
            assert pool.size == 1
            await asyncio.to_thread(cluster.resize, 2)
            await until(lambda: pool.size == 2)
            lease = await rig.hold(2)
            psutil.Process(rig.held()[0]).parent().kill()
            await until(lambda: len(rig.held()) == 3)
            await asyncio.to_thread(cluster.resize, 1)
            await until(lambda: pool.size == 1)
            rig.release()
            await lease
        await until(lambda: not any(map(alive, rig.held())))

    cluster.resize(1)
    asyncio.run(play())


def test_a_run_through_ray_makes_the_same_chain(cluster, tmp_path):
    cluster.resize(1)
    with Shell(tmp_path) as shell:
        shell.write("run.toml", text := run_text(70))
        server = shell.serve("--no-anchor")
        node = shell.join(shell.invites(server)[1], "cluster", "--ray", cluster.address)
        head, digest = alone(text)
        assert digest in node.succeed()
        assert head in server.succeed()


@pytest.mark.parametrize("address", [free_address(), "local", "", "ray://127.0.0.1:1"], ids=range(4))
def test_a_wrong_address_is_refused_and_starts_no_cluster(loopback, address):
    from seedswarm_node.workers.cluster import Cluster  # Ray reads the environment as it is imported.

    with pytest.raises(UserError, match=f"^cannot join the Ray cluster at {address}: .+$"):
        asyncio.run(Cluster.connect(address))
