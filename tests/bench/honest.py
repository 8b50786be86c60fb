"""Slow clients and honest bursts under the shipped config, beside the bare lighttpd."""

import asyncio
import contextlib
import os
import resource
import time
from functools import partial
from pathlib import Path
from statistics import median

import servers
from lab import SOURCES, Failure, megabytes
from report import Row

BARE = "lighttpd's mod_cgi"
SLOW_CLIENTS = 50
IMAGES = 300
HEAD = r"printf 'Content-Type: text/plain\n\n'"
SCRIPTS = {
    "page": f"{HEAD}; echo page",
    "image": f"sleep 0.2; {HEAD}; echo image",
    "download": f"{HEAD}; exec head -c 5000000 /dev/zero",
    "stream": f"{HEAD}; while echo tick; do sleep 0.5; done",
    "upload": f"cat >/dev/null; {HEAD}",
    "hungry": f"{HEAD}; exec perl -e 'vec($b, 99_999_999, 8) = 1; select $x, $x, $x, 0.1; print 1'",
}


def start(lab, more=""):
    """Returns the port and the worker. /bare/ and /limited/ have the same scripts."""
    for side in "bare", "limited":
        (servers.site(lab) / side).mkdir()
        for name, text in SCRIPTS.items():
            script = servers.site(lab) / side / f"{name}.cgi"
            script.write_text(f"#!/bin/sh\n{text}\n")
            script.chmod(0o755)
    shipped = (SOURCES / "../../etc/fcgilimit.ini").read_text()
    limits = shipped[shipped.index("[limit"):]
    config = lab.config(limits + more, app=f"cgi = {servers.site(lab) / 'limited'}")
    worker = servers.fcgilimit(lab, config)
    # Streaming both ways, so that a client's slowness reaches whatever runs the script.
    return servers.lighttpd(lab, {"limited/": worker}, """
        server.stream-request-body = 2
        server.stream-response-body = 2
        server.max-fds = 8192
        $HTTP["url"] =^ "/bare/" { cgi.assign = (".cgi" => "") }"""), worker


async def send(port, target, client, upload=0):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=4096)
    writer.write(f"{'POST' if upload else 'GET'} {target} HTTP/1.0\r\nContent-Length: {upload}\r\n"
                 f"X-Forwarded-For: 10.0.{client >> 8}.{client & 255}\r\n\r\n".encode())
    return reader, writer


async def get(port, target, client):
    """The body, or None for a refusal."""
    reader, writer = await send(port, target, client)
    with contextlib.closing(writer):
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    return body if b" 200 " in head[:16] else None


async def be_slow(port, side, kind, client):
    size = 5_000_000 if kind == "upload" else 0
    reader, writer = await send(port, f"/{side}/{kind}.cgi", client, size)
    with contextlib.closing(writer):
        if not size and b" 200 " not in await reader.readline():
            raise Failure(f"a slow {kind} was refused")
        for _ in range(1000):
            if size:
                writer.write(b"x" * 4096)
            elif not await reader.read(4096):
                raise Failure(f"a slow {kind} ended early")
            await asyncio.sleep(0.1)


async def page_among(port, side, kind, seconds):
    """The median time of a visitor's page, in milliseconds."""
    slow = [asyncio.create_task(be_slow(port, side, kind, n)) for n in range(SLOW_CLIENTS)]
    await asyncio.sleep(1.5)
    times, deadline = [], time.monotonic() + seconds
    while (started := time.monotonic()) < deadline:
        if await get(port, f"/{side}/page.cgi", 999) != b"page\n":
            raise Failure(f"the visitor was refused among slow {kind}s")
        times.append((time.monotonic() - started) * 1000)
        await asyncio.sleep(0.01)
    for task in slow:
        if not task.cancel():
            task.result()
    await asyncio.sleep(0.7)
    return median(times)


def in_turns(lab, work):
    return lab.rounds(*(partial(lambda side: asyncio.run(work(side)), side)
                        for side in ("limited", "bare")))


def time_row(work, results, at_most):
    ours, bare = map(median, results)
    return Row(work, ours, "ms", BARE, bare, ours / bare, at_most=at_most,
               rounds={"ours": results[0], "peer": results[1]})


def slow(lab):
    """a visitor's page among 50 slow downloads, streams or uploads, beside mod_cgi"""
    port, _ = start(lab)
    for kind in "download", "stream", "upload":
        results = in_turns(lab, lambda side: page_among(port, side, kind, lab.options.seconds))
        yield time_row(f"A page among {SLOW_CLIENTS} slow {kind}s", results, 1.5)


def images(lab):
    """300 images of 0.2 s at once from one client, beside mod_cgi"""
    port, _ = start(lab)
    clients = iter(range(1000))

    async def burst(side):
        started, client = time.monotonic(), next(clients)
        asked = [get(port, f"/{side}/image.cgi", client) for _ in range(IMAGES)]
        if await asyncio.gather(*asked) != [b"image\n"] * IMAGES:
            raise Failure("an image was refused")
        return (time.monotonic() - started) * 1000

    yield time_row(f"A burst of {IMAGES} images", in_turns(lab, burst), 1.2)


@contextlib.contextmanager
def memory_cap(size):
    """A cgroup of either version. Yields its folder, and the file that counts kills."""
    places = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    is_old = "memory" in places
    parent = f"/sys/fs/cgroup/memory{places['memory']}" if is_old else "/sys/fs/cgroup"
    folder = Path(parent) / f"fcgilimit-bench-{os.getpid()}"
    folder.mkdir()
    try:
        (folder / ("memory.limit_in_bytes" if is_old else "memory.max")).write_text(str(size))
        yield folder, folder / ("memory.oom_control" if is_old else "memory.events")
    finally:
        folder.rmdir()


def hungry(lab):
    """a flood of 100 MB scripts under a cgroup's cap of 350 MB; needs root"""
    cgroup, events = lab.enter_context(memory_cap(350_000_000))
    port, worker = start(lab)
    (cgroup / "cgroup.procs").write_text(str(worker.pid))

    async def flood():
        seen_once = await get(port, "/limited/hungry.cgi", 0)
        asked = [get(port, "/limited/hungry.cgi", client) for client in range(100)]
        return [seen_once, *await asyncio.gather(*asked)]

    served = asyncio.run(flood()).count(b"1")
    if served < 20:
        raise Failure(f"only {served} of the scripts were served")
    kills = dict(line.split() for line in events.read_text().splitlines())["oom_kill"]
    yield Row("A flood of 100 MB scripts in 350 MB, processes killed", int(kills), "", at_most=0)


def waiting(lab):
    """the worker's memory with 1,000 clients waiting"""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    port, worker = start(lab, "[limit one]\nper = all\nconcurrent = 1\nqueue = 1000\n")

    async def crowd():
        held = [await send(port, "/limited/stream.cgi", client) for client in range(1001)]
        for _ in range(100):
            await asyncio.sleep(0.05)
            if len(os.listdir(f"/proc/{worker.pid}/task")) > len(held):
                await asyncio.sleep(1)
                return megabytes(worker.pid, "VmHWM")
        raise Failure("the clients are not all waiting")

    yield Row("Peak resident memory, 1,000 clients waiting", asyncio.run(crowd()), "MB", at_most=32)
