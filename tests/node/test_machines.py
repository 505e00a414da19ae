"""What differs between volunteers' machines: power, limits, disks, resolvers and the files that systems leave."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.shared.commands import wait_for
from benchmarks.shared.light_client import Light
from seedswarm.core.errors import UserError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite
from seedswarm.network import streams, tls
from seedswarm.storage.keys import Key
from seedswarm.storage.store import Store
from seedswarm.util import disks, folders, machine
from seedswarm.util.memory import free_memory
from seedswarm_node import power
from seedswarm_node.dialling import connect
from seedswarm_node.workers import shared_memory
from support import customised, in_loop, run_text

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such thing")


def lay_out(root, tree):
    for name, text in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


MOUSE = {
    f"hidpp_battery_0/{k}": v
    for k, v in {"type": "Battery", "scope": "Device", "status": "Discharging"}.items()
}
LAPTOP = {"macsmc-battery/type": "Battery", "macsmc-battery/status": "Discharging", "ADP1/type": "Mains"}


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's files")
@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ({}, False),
        (MOUSE, False),
        (LAPTOP | {"ADP1/online": 0}, True),
        (LAPTOP | MOUSE | {"ADP1/online": 0, "hidpp_battery_0/online": 1}, True),
        (LAPTOP | {"ADP1/online": 1}, False),
        (LAPTOP | MOUSE | {"macsmc-battery/status": "Not charging"}, False),
    ],
)
def test_only_the_machines_own_battery_counts(tmp_path, monkeypatch, tree, expected):
    monkeypatch.setattr(power, "SUPPLIES", tmp_path / "power_supply")
    lay_out(power.SUPPLIES, tree)
    assert power.on_battery() is expected


@pytest.mark.parametrize(
    ("own", "tree", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "0::/job/step",
            {"job/cpu.max": "150000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": 1000}
            | {"job/memory.current": 900, "job/memory.stat": "anon 600\nactive_file 100\ninactive_file 200"},
            2,
            400,
        ),
        (
            "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc",
            {
                "cpu/cpu.cfs_quota_us": 20000,
                "cpu/cpu.cfs_period_us": 100000,
                "memory/memory.limit_in_bytes": 1000,
            }
            | {"memory/memory.usage_in_bytes": 300, "memory/memory.stat": "total_inactive_file 50"},
            1,
            750,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, None),
    ],
)
def test_a_containers_limits_bound_the_cores_and_the_memory(tmp_path, monkeypatch, own, tree, cores, memory):
    lay_out(tmp_path, tree | {"own": own})
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "GROUPS", tmp_path)
    assert machine.within_quota(64) == cores
    assert free_memory() == memory if memory else free_memory() > 1 << 20


def limited(shell, soft, hard="resource.getrlimit(resource.RLIMIT_NOFILE)[1]"):
    shell.write("run.toml", run_text(None))
    code = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"
    server = shell.serve("--no-anchor", "--wait-for", 5000, **customised(shell, code))
    return server, *map(Invite.decode, shell.invites(server))


def online(shell):
    return sum(node["online"] for node in shell.status()["nodes"])


async def join_all(stack, invite, count):
    for _ in range(count):
        stack.callback(asyncio.create_task(Light(invite).work()).cancel)


@posix
@pytest.mark.parametrize(("soft", "nodes"), [(64, 100), pytest.param(256, 2000, marks=pytest.mark.slow)])
@in_loop
async def test_a_soft_limit_on_files_shuts_nobody_out(shell, soft, nodes):
    if machine.raise_file_limit() < 2 * nodes + 100:
        pytest.skip("the hard limit is too low")
    _, public, anchor = limited(shell, soft)
    async with AsyncExitStack() as stack:
        await join_all(stack, anchor, 1)
        await join_all(stack, public, nodes)
        while await asyncio.to_thread(online, shell) <= nodes:
            await asyncio.sleep(0.3)


@posix
@in_loop
async def test_a_hard_limit_on_files_is_logged_and_leaves_room_for_an_anchor(shell):
    server, public, anchor = limited(shell, 128, 128)
    assert "the hard limit of 128 open files leaves room for 32 nodes" in server.err
    async with AsyncExitStack() as stack:
        await join_all(stack, public, 40)
        await asyncio.to_thread(wait_for, lambda: "turning nodes away" in server.err)
        await join_all(stack, anchor, 1)
        await asyncio.to_thread(wait_for, lambda: online(shell) == 33)
    assert server.err.count("turning nodes away: the limit on open files allows 32") == 1


@in_loop
async def test_a_system_with_no_limit_on_files_can_listen(monkeypatch):
    monkeypatch.setattr(machine, "raise_file_limit", lambda: float("inf"))
    async with streams.accepting("127.0.0.1:0", tls.Identity.create(Key(bytes(32))), None) as port:
        assert await tls.fetch_certificate(f"127.0.0.1:{port}")


@posix
def test_the_file_limit_is_raised_where_the_system_hides_its_own(monkeypatch):
    import resource

    def as_macos(kind, limits):
        if limits[0] > 10_240:
            raise ValueError("current limit exceeds maximum limit")

    monkeypatch.setattr(resource, "getrlimit", lambda kind: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", as_macos)
    assert machine.raise_file_limit() == 10_240


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
@in_loop
async def test_a_name_that_only_the_system_can_resolve_is_reached(monkeypatch, ip):
    resolve, key = socket.getaddrinfo, Key(bytes(32))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **keys: resolve(ip, *rest, **keys))

    async def greet(stream):
        await stream.send(pb.FromCoordinator(challenge=pb.Challenge(version=7)))

    async with AsyncExitStack() as stack:
        try:
            listen = "[::1]:0" if ":" in ip else f"{ip}:0"
            port = await stack.enter_async_context(streams.accepting(listen, tls.Identity.create(key), greet))
        except UserError:
            pytest.skip(f"this machine has no {ip}")
        async with connect(Invite((f"lab.invalid:{port}",), key.public, bytes(16))) as connection:
            assert (connection.host, (await connection.receive()).challenge.version) == (ip, 7)


def test_kernels_work_with_nowhere_to_cache_them(tmp_path):
    # Files stand where numba would make its folders, which stops even root.
    lay_out(tmp_path, {"__pycache__": "", "home": ""})
    (tmp_path / "mine.py").write_text(
        "from numba.core.caching import UserWideCacheLocator\n"
        "UserWideCacheLocator.get_cache_path = lambda self: 'home/numba'\n"
        "from seedswarm.kernels.compiling import kernel\n"
        "print(kernel(lambda x: x + 1)(2))"
    )
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    assert subprocess.check_output([sys.executable, "mine.py"], cwd=tmp_path, env=env).strip() == b"3"


def test_a_library_loads_while_a_child_waits_for_its_parents_end():
    code = (
        "import asyncio, os\nfrom seedswarm_node.supervised import child\n"
        "async def main():\n"
        " child._cancel_when_asked_to_stop()\n"
        " await asyncio.sleep(0.1)\n"
        " import scipy.linalg\n"
        " print(os.read(0, 1), flush=True)\n"
        " await asyncio.Future()\n"
        "asyncio.run(main())"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        assert child.stdout.readline().strip() == b"b''"
        assert b"CancelledError" in child.communicate()[1]


@posix
def test_a_key_and_then_its_name_are_synced(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "run" / folders.RUN_KEY
    monkeypatch.setattr(disks, "sync", lambda file: synced.append((os.fstat(file).st_ino, path.exists())))
    with folders.claimed(path.parent, folders.RUN_KEY):
        Key.create(path)
    above, key, folder = (each.stat().st_ino for each in (tmp_path, path, path.parent))
    assert synced == [(above, False), (key, False), (folder, True)]


@posix
def test_a_database_on_a_network_folder_has_no_write_ahead_log(tmp_path, monkeypatch):
    def opened(*types):
        mounts = [("/", "ext4"), (f"{tmp_path}-other", "nfs"), *((str(tmp_path), kind) for kind in types)]
        listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
        with Store(tmp_path / "chain.db") as store:
            store.set_notes(opened=store.note("opened", 0) + 1)
            names = "journal_mode", "synchronous", "fullfsync"
            return *(store.db.execute(f"PRAGMA {name}").fetchone()[0] for name in names), store.note("opened")

    assert opened() == ("wal", 1, 1, 1)
    assert opened("autofs", "nfs4") == ("delete", 3, 1, 2)
    assert opened("ext4") == ("wal", 1, 1, 3)


def test_parameters_are_shared_anew_while_the_old_ones_are_still_mapped(tmp_path):
    old = shared_memory.Shared.create(tmp_path / "parameters.tmp", (1, 4), "float32").map(writable=True)
    old[:] = 1
    new = shared_memory.Shared.create(tmp_path / "parameters.tmp", (2, 4), "float32").map(writable=True)
    assert (old.sum(), new.sum()) == (4, 0)
    del old, new
    shared_memory.remove(tmp_path / "parameters.tmp")
    assert not list(tmp_path.iterdir())
