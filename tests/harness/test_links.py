import asyncio
import math
import time
from contextlib import asynccontextmanager, suppress
from random import Random

import psutil
import pytest

from seedswarm.core.errors import UserError
from seedswarm_harness import Link, Proxy
from seedswarm_harness.links import PRESETS, Lane, Line
from support import UNDER_WINE, in_loop

needs_resets = pytest.mark.skipif(UNDER_WINE, reason="Wine closes a socket that should be reset")


def test_dialup_is_56_kbit_with_a_300_ms_round_trip():
    link = Link.parse("dialup")
    assert link.up.bytes_per_s == link.down.bytes_per_s == 7000
    assert link.up.latency_ms + link.down.latency_ms == 300


def test_values_override_a_preset_in_one_direction_or_both():
    link = Link.parse("dsl, latency_ms=80,up.bandwidth_kbps=64,down.bandwidth_kbps=none")
    assert link.up == Lane(bandwidth_kbps=64, latency_ms=80, jitter_ms=2)
    assert link.down == Lane(latency_ms=80, jitter_ms=2)
    assert Link.parse("down.latency_ms=5") == Link(down=Lane(latency_ms=5))
    assert all(Link.parse(name) == link for name, link in PRESETS.items())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a preset"),
        ("modem", "'modem' is not a preset; choose from perfect, dialup"),
        ("dsl,dialup", "'dialup' is not known"),
        ("latency=3", "'latency' is not known"),
        ("left.latency_ms=3", "'left.latency_ms' is not known"),
        ("latency_ms=slow", "needs a number"),
        ("latency_ms=-1", "latency_ms = -1:"),
        ("latency_ms=nan", "finite"),
        ("down.bandwidth_kbps=0", "down.bandwidth_kbps = 0:"),
    ],
)
def test_a_bad_link_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        Link.parse(text)


def test_bytes_queue_behind_earlier_ones():
    line = Line(Lane(bandwidth_kbps=8, latency_ms=250), Random(0))
    assert [line.send(0, 1000), line.send(0.5, 500), line.send(10, 0)] == [1.25, 1.75, 10.25]
    line.stall(11, 4)
    assert line.send(12, 1000) == 16.25


def test_jitter_is_bounded_and_keeps_the_order():
    line = Line(Lane(latency_ms=100, jitter_ms=50), Random(0))
    delays = [line.send(now, 1) - now for now in range(1000)]
    assert 0.05 <= min(delays) < 0.055
    assert 0.145 < max(delays) <= 0.15
    burst = [line.send(1000 + i / 1000, 1) for i in range(1000)]
    assert burst == sorted(burst)


def test_faults_come_at_their_rates():
    stalling = Line(Lane(bandwidth_kbps=8, stall_every_s=3, stall_s=1), Random(0))
    assert stalling.send(0, 30_000_000) == pytest.approx(40_000, rel=0.02)
    holed = Line(Lane(black_hole_every_s=8, black_hole_s=2), Random(0))
    assert sum(holed.send(now, 1) is None for now in range(50_000)) == pytest.approx(10_000, rel=0.05)
    resetting, now = Line(Lane(reset_every_s=5), Random(0)), 0
    for _ in range(5000):
        now = resetting.next_reset(now)
    assert now == pytest.approx(25_000, rel=0.05)
    assert holed.next_reset(0) == math.inf


def test_faults_depend_on_the_seed_and_not_on_the_traffic():
    def losses(seed, every):
        line = Line(PRESETS["flaky"].up, Random(seed))
        return [now for now in range(0, 5000, every) if line.send(now, 10) is None and now % 5 == 0]

    assert losses(1, 1) == losses(1, 5) != losses(2, 5)


async def echo(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()


@asynccontextmanager
async def serving(handler=echo):
    handlers = []

    async def handle(reader, writer):
        # The loop holds tasks weakly, so one that does not read could be collected, and its connection closed.
        handlers.append(asyncio.current_task())
        try:
            with suppress(ConnectionError, asyncio.CancelledError):
                await handler(reader, writer)
        finally:
            writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()


@asynccontextmanager
async def dialled(proxy):
    host, port = proxy.address.split(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def exchange(connection, data=b"x"):
    reader, writer = connection
    start = time.monotonic()
    writer.write(data)
    assert await reader.readexactly(len(data)) == data
    return time.monotonic() - start


async def is_silent(connection):
    with suppress(TimeoutError):
        await asyncio.wait_for(exchange(connection), 0.2)
        return False
    return True


@pytest.mark.parametrize(
    ("text", "size", "seconds"),
    [
        ("up.bandwidth_kbps=800", 50_000, 0.5),
        ("down.bandwidth_kbps=80000,jitter_ms=5", 5_000_000, 0.5),
        ("dialup", 3500, 0.3 + 0.5 + 0.3),
        ("perfect", 5_000_000, 0),
    ],
)
@in_loop
async def test_a_transfer_takes_size_over_rate(text, size, seconds):
    async with serving() as target, Proxy(target, Link.parse(text)) as proxy:
        start = time.monotonic()
        async with dialled(proxy) as connection:
            await exchange(connection, Random(0).randbytes(size))
        assert seconds <= time.monotonic() - start < 2 * seconds + 2
        assert proxy.bytes_up == proxy.bytes_down == size


@in_loop
async def test_connections_share_the_bandwidth():
    async with (
        serving() as target,
        Proxy(target, Link.parse("bandwidth_kbps=800")) as proxy,
        dialled(proxy) as one,
        dialled(proxy) as two,
    ):
        times = await asyncio.gather(exchange(one, bytes(40_000)), exchange(two, bytes(40_000)))
        assert 0.6 < min(times) <= max(times) < 4
        assert max(times) >= 0.79
        assert proxy.bytes_up == 80_000


@in_loop
async def test_the_end_of_a_stream_follows_its_bytes():
    async def count(reader, writer):
        writer.write(b"%d" % len(await reader.read()))

    async with (
        serving(count) as target,
        Proxy(target, Link.parse("dsl")) as proxy,
        dialled(proxy) as (reader, writer),
    ):
        writer.write(bytes(12_345))
        writer.write_eof()
        assert await reader.read() == b"12345"
        assert (proxy.bytes_up, proxy.bytes_down) == (12_345, 5)


@pytest.mark.parametrize("text", ["perfect", "latency_ms=1", "dialup"])
@in_loop
async def test_a_sender_is_held_back(text):
    async with (
        serving(lambda *_: asyncio.Future()) as target,
        Proxy(target, Link.parse(text)) as proxy,
        dialled(proxy) as (_, writer),
    ):
        with pytest.raises(TimeoutError):
            for _ in range(100):
                writer.write(bytes(1 << 20))
                await asyncio.wait_for(writer.drain(), 0.5)


@needs_resets
@in_loop
async def test_a_stall_delays_and_a_reset_breaks():
    async with serving() as target, Proxy(target) as proxy:
        async with dialled(proxy) as connection:
            await exchange(connection)
            proxy.stall(0.3)
            assert await exchange(connection) >= 0.25
            proxy.reset()
            with pytest.raises(ConnectionResetError):
                await connection[0].read()
        async with dialled(proxy) as connection:
            await exchange(connection)


@needs_resets
@in_loop
async def test_resets_come_by_themselves():
    async with serving() as target, Proxy(target, Link.parse("reset_every_s=0.2")) as proxy:
        with pytest.raises(ConnectionResetError):
            async with dialled(proxy) as (reader, _):
                await reader.read()


@in_loop
async def test_a_black_hole_tells_nobody():
    ended = []

    async def watch(reader, writer):
        await echo(reader, writer)
        ended.append(True)

    async with serving(watch) as target, Proxy(target) as proxy:
        async with dialled(proxy) as busy, dialled(proxy) as idle:
            await exchange(busy), await exchange(idle)
            proxy.black_hole()
            async with dialled(proxy) as new:
                assert await is_silent(busy) and await is_silent(new)
            proxy.heal()
            assert await is_silent(busy)
            await exchange(idle)
            proxy.black_hole()
        await asyncio.sleep(0.1)
        assert not ended
        assert proxy.bytes_up == 3


@needs_resets
@in_loop
async def test_the_target_can_move():
    async with serving() as gone:
        pass
    async with serving() as target, Proxy(gone) as proxy:
        with pytest.raises(ConnectionResetError):
            async with dialled(proxy) as (reader, _):
                await reader.read()
        proxy.target = target
        async with dialled(proxy) as connection:
            await exchange(connection)


@pytest.mark.parametrize("text", ["perfect", "dsl,reset_every_s=1e6"])
@in_loop
async def test_nothing_leaks(text):
    async def settles(sockets, tasks):
        while len(psutil.Process().net_connections()) > sockets or len(asyncio.all_tasks()) > tasks:
            await asyncio.sleep(0.01)

    async def counts():
        # On Windows, a listener soon has a task of its own.
        await asyncio.sleep(0.01)
        return len(psutil.Process().net_connections()), len(asyncio.all_tasks())

    async with serving() as target:
        without_proxy = await counts()
        async with Proxy(target, Link.parse(text)) as proxy:
            with_proxy = await counts()
            for _ in range(5):
                async with dialled(proxy) as connection:
                    await exchange(connection)
                    connection[1].write(bytes(10_000))
            await settles(*with_proxy)
            left_open = await asyncio.open_connection("127.0.0.1", proxy.port)
            await exchange(left_open)
        left_open[1].close()
        await settles(*without_proxy)
