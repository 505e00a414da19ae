import asyncio
import os
from contextlib import asynccontextmanager

import numpy as np
import psutil
import pytest

from benchmarks.shared.commands import is_reaper
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Checkpoint, Entry
from seedswarm.core.conversation import Prepare, Task
from seedswarm.core.decoders.totals import pack_totals
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_PARAMETERS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.util.machine import DEVICE_VARIABLE
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.workers import pool
from support import UNDER_WINE, alive, in_loop, run_text

WATCHED = """
import os, pathlib, time, weakref
import numpy as np
import psutil
from seedswarm.core.arithmetic.parameters import Host, Parameters

HERE = pathlib.Path(__file__).parent
IN_WORKER = str(os.getpid()) != (HERE / "test").read_text()

class Watched:
    def __init__(self, count=40):
        self.count = count

    def initial(self, seed):
        return np.ones(self.count)

    def loss(self, params, sample):
        while IN_WORKER and (HERE / "hold").exists():
            (HERE / f"held-{os.getpid()}").touch()
            time.sleep(0.02)
        return float(params @ params)

    def report(self, params):
        threads = int(os.environ["OPENBLAS_NUM_THREADS"])
        return {"sum": params.sum(), "nice": psutil.Process().nice(), "threads": threads}

class Drifting(Parameters):
    def apply(self, *moves):
        super().apply(*moves)
        self.position[0] += 1e-9

class Movable(Watched, Host):
    def scratch(self):
        return np.empty(self.count)

    def move_to(self, device, space, rule, seed):
        return (Drifting if device == "faulty" else Parameters)(space, rule, seed)

class Large(Movable):
    def initial(self, seed):
        start = np.ones(self.count)
        self.start = weakref.ref(start)
        return start

    def scratch(self):
        self.had_start = self.start() is not None
        return super().scratch()

    def report(self, params):
        return {"had the start": self.had_start}
"""


class Rig:
    """An engine beside the same run in this process, which plays the coordinator and knows each answer."""

    def __init__(self, path, run, folder, engine):
        self.path, self.folder, self.engine, self.solo = path, folder, engine, InProcessRun.of(run)
        self.run, self.entries = run, []
        self.genesis = run.genesis(self.solo.problem.description)

    async def load(self, genesis=None):
        genesis = genesis or self.genesis
        await self.engine.load(Prepare(genesis.contents, genesis, 0, None), genesis)

    def step(self, count=1):
        for _ in range(count):
            self.solo.commit(record := self.solo.find())
            self.entries.append(Entry(len(self.entries) + 1, record, self.solo.search.head))
        return self.entries[-count:]

    async def follow(self, entries, checkpoint=None, **fields):
        return await self.engine.follow(Task(pb.Update(**fields), checkpoint, entries))

    async def agrees(self):
        round = self.solo.search.ask()
        work = await self.engine.pool.evaluate(round, list(range(round.units)))
        assert not any(work.errors)
        np.testing.assert_array_equal(np.concatenate(work.answers), np.concatenate(self.solo.answers(round)))

    async def reports(self):
        reported = await self.engine.pool.report()
        assert (reported.figures["sum"], reported.error) == (self.solo.parameters.current().sum(), "")
        return reported.figures

    async def hold(self, workers):
        """Begin a lease, and return it once so many workers are stuck in it."""
        (self.path / "hold").touch()
        lease = asyncio.create_task(self.agrees())
        await until(lambda: len(self.held()) == workers)
        return lease

    def held(self):
        return [int(path.name[5:]) for path in self.path.glob("held-*")]

    def release(self):
        (self.path / "hold").unlink()


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def rigged(path, workers=1, name="Watched", strategy="population = 16", count=40, **options):
    (path / "watched.py").write_text(WATCHED)
    (path / "test").write_text(str(os.getpid()))
    run = RunFile.parse(run_text(None, strategy, f'use = "watched.py:{name}", count = {count}'), path)
    with NodeFolder.claim(path / "node", bytes(32)) as folder:
        engine = Engine(folder, bytes(32), run.local, workers, **options)
        try:
            yield Rig(path, run, folder, engine)
        finally:
            await engine.shut_down()


async def changes_of_the_stored_chain_reach_every_worker(rig):
    await rig.load()
    await rig.agrees()
    await rig.follow(entries=rig.step(3), digest=True)
    await rig.agrees()
    await rig.reports()
    rig.engine.invalidate()
    rig.folder.store.append(rig.step(40))
    await rig.load()
    await rig.agrees()
    rig.engine.invalidate()
    rig.folder.store.db.execute("DELETE FROM records WHERE generation > 2")
    rig.solo, rig.entries = InProcessRun.of(rig.run), []
    rig.step(2)
    await rig.load()
    await rig.reports()
    assert await rig.follow(entries=rig.step(), rebuild=True, digest=True) == rig.solo.parameters.digest()
    await rig.agrees()


@in_loop
async def test_workers_that_share_memory_follow_a_chain_that_is_cut_or_extended(tmp_path):
    async with rigged(tmp_path, workers=2) as rig:
        await changes_of_the_stored_chain_reach_every_worker(rig)
    assert not (tmp_path / "node/start.tmp").exists()


@in_loop
async def test_followers_do_too(tmp_path, monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "sound")
    async with rigged(tmp_path, 2, "Movable", 'use = "subspace", dimensions = 4') as rig:
        await changes_of_the_stored_chain_reach_every_worker(rig)
        rig.step(5)
        totals = pack_totals(rig.solo.search.decoder.totals)
        await rig.follow(checkpoint=Checkpoint(8, rig.solo.search.head, totals, b""), entries=rig.step(2))
        await rig.agrees()
        assert not (tmp_path / "node/shared/parameters.tmp").exists()


@in_loop
async def test_a_follower_with_other_bits_gives_no_answers(tmp_path, monkeypatch):
    monkeypatch.setenv(DEVICE_VARIABLE, "faulty")
    async with rigged(tmp_path, name="Movable") as rig:
        await rig.load()
        await rig.follow(entries=rig.step(2), digest=True)
        with pytest.raises(UserError, match="its parameters differ from the node's at generation 2"):
            await rig.agrees()


@in_loop
async def test_a_report_does_not_wait_for_a_worker_that_hangs_in_a_stale_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "STALE_SECONDS", 0.1)
    async with rigged(tmp_path) as rig:
        await rig.load()
        (lease := await rig.hold(1)).cancel()
        await asyncio.wait([lease])
        (stuck,) = rig.held()
        assert (await rig.reports())["nice"] == psutil.Process().nice()
        # Its replacement goes on with the lease.
        await until(lambda: len(rig.held()) == 2)
        assert [pid for pid in rig.held() if not alive(pid)] == [stuck]
        rig.release()
        await rig.agrees()


@pytest.mark.skipif(UNDER_WINE, reason="Wine cannot give a process's unshared memory")
@in_loop
async def test_a_polite_node_keeps_to_its_estimate_its_cores_and_a_low_priority(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4000")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4000")
    async with rigged(tmp_path, strategy="population = 2", count=5_000_000, polite=True) as rig:
        own, others = psutil.Process(), set(psutil.Process().children())
        before = own.memory_info().rss
        await rig.load()
        figures = (await rig.engine.pool.report()).figures
        (worker,) = (each for each in set(own.children()) - others if not is_reaper(each))
        used = own.memory_info().rss - before + worker.memory_full_info().uss
        assert 0.7 * used < rig.engine.status.memory_bytes - before < 1.6 * used
    assert figures["nice"] == getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19)
    assert figures["threads"] <= os.cpu_count()


@in_loop
async def test_a_run_that_does_not_fit_is_refused_before_any_worker_starts(tmp_path):
    async with rigged(tmp_path, workers=4000) as rig:
        others = psutil.Process().children()
        huge = rig.genesis.contents.description.model_copy(update={"count": MAX_PARAMETERS})
        with pytest.raises(
            UserError, match=r"2,147,483,648 parameters need [\d,.]+ GB of memory with 4,000 workers"
        ):
            await rig.load(Genesis.create(rig.run.proposal, huge, rig.genesis.contents.strategy))
        assert psutil.Process().children() == others


@in_loop
async def test_a_built_objective_that_does_not_fit_is_refused_with_the_workers_that_would(tmp_path):
    async with rigged(tmp_path, workers=10**6) as rig:
        await rig.engine.survey(Prepare(rig.run.proposal, None, 0, None))
        with pytest.raises(UserError, match=r"is free; [\d,]+ would fit, so add --workers \d+$"):
            await rig.load()
        assert rig.folder.store.genesis() is None


@in_loop
async def test_a_worker_frees_a_large_models_start_before_it_takes_memory_for_candidates(tmp_path):
    async with rigged(tmp_path, name="Large", count=5000) as rig:
        await rig.load()
        assert (await rig.engine.pool.report()).figures == {"had the start": False}
