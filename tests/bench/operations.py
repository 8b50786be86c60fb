"""What else users wait for: memory, plain CGI, replay, the commands, a reload and large bodies."""

import itertools
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import servers
from decisions import crowded_config, drive
from lab import Failure, limit, many_limits, megabytes, process_status, run, timed
from report import Row, compare
from web import ROOMY, speed

BUSY_THREADS = 64
PLAIN_REQUESTS = 100
BODY_SIZE = 128_000_000
RELOAD_PATIENCE = 10


def memory(lab):
    """the resident memory of a worker, idle and with 64 busy threads"""
    worker = servers.fcgilimit(lab, lab.config(limit("100000/day")))
    port = servers.nginx(lab, {"ours": worker})
    for _ in range(10):
        servers.fetch(port, "/ours")
    time.sleep(0.5)
    yield Row("Resident memory, an idle worker", megabytes(worker.pid, "VmRSS"), "MB", at_most=8)
    speed(f"http://127.0.0.1:{port}/ours", 200, 3 * lab.options.seconds)
    with ThreadPoolExecutor(BUSY_THREADS) as pool:
        pages = [pool.submit(servers.fetch, port, "/ours?sleep=1500") for _ in range(BUSY_THREADS)]
        time.sleep(1)
        threads = process_status(worker.pid, "Threads")
        for page in pages:
            page.result()
    if threads < BUSY_THREADS:
        raise Failure(f"the worker had only {threads} threads")
    yield Row(f"Peak resident memory, {BUSY_THREADS} busy threads", megabytes(worker.pid, "VmHWM"),
              "MB", at_most=32)


def run_cgi(program, config, client):
    done = subprocess.run([program], stdin=subprocess.DEVNULL, capture_output=True, env={
        "FCGILIMIT_CONFIG": str(config), "GATEWAY_INTERFACE": "CGI/1.1", "REQUEST_METHOD": "GET",
        "SERVER_PROTOCOL": "HTTP/1.1", "SCRIPT_NAME": "/app", "REQUEST_URI": "/app",
        "REMOTE_ADDR": f"192.0.2.{client}"})
    if done.returncode != 0 or done.stderr or not done.stdout.endswith(b"\r\nhello\n"):
        raise Failure(f"{program} said {done.stdout[:200]} {done.stderr[:200]}")


def added_by_plain(lab, config, work):
    def time_of(name):
        return median(timed(run_cgi, lab.program(name), config, client)
                      for client in range(PLAIN_REQUESTS))

    added = [ours - bare for ours, bare in zip(*lab.rounds(partial(time_of, "fcgilimit.cgi"),
                                                           partial(time_of, "tiny.cgi")))]
    return Row(work, median(added), "ms", at_most=3, rounds={"ours": added})


def plain(lab):
    """what fcgilimit.cgi adds to a request, from its start to its exit"""
    config = lab.config(limit("100000/day"))
    yield added_by_plain(lab, config, "Added by plain CGI, alone")
    servers.fetch(servers.nginx(lab, {"ours": servers.fcgilimit(lab, config)}), "/ours")
    yield added_by_plain(lab, config, "Added by plain CGI, beside a worker")


def write_log(path, lines):
    """100 requests a second: a fifth from 10 heavy clients, and the rest from 100,000."""
    chance = random.Random(0)
    with path.open("w") as log:
        for line in range(lines):
            if line % 100 == 0:
                stamp = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(1_700_000_000 + line // 100))
            client = int(chance.random() * (10 if line % 5 == 0 else 100_000))
            log.write(f"10.{client >> 16}.{client >> 8 & 255}.{client & 255} - - [{stamp} +0000] "
                      f'"GET /app/page{line % 997}?id={line} HTTP/1.1" 200 5120 "-" '
                      '"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"\n')


def replay_once(lab, config, log):
    """Lines a second, and peak memory. The peak that wait4 reports would include our own."""
    lines, peak, start = lab.options.replay_lines, 0, time.perf_counter()
    summary = lab.folder / "summary.json"
    with summary.open("w") as output, subprocess.Popen(
            [lab.program("fcgilimit"), "-c", config, "replay", "--json", log],
            stdout=output) as process:
        while process.poll() is None:
            peak = max(peak, megabytes(process.pid, "VmHWM"))
            time.sleep(0.005)
    seconds = time.perf_counter() - start
    if process.returncode != 0 or json.loads(summary.read_text())["requests"] != lines:
        raise Failure(f"replay did not read every line: {summary.read_text()[:200]}")
    return lines / seconds, peak


def replay(lab):
    """replay's speed and peak memory on a generated log"""
    log = lab.folder / "access"
    write_log(log, lab.options.replay_lines)
    results, = lab.rounds(partial(replay_once, lab, lab.config(limit("100/min")), log))
    speeds, peaks = zip(*results)
    work = f"replay of {lab.options.replay_lines:,} lines"
    yield Row(work, median(speeds), "/s", at_least=300_000, rounds={"ours": speeds})
    yield Row(f"{work}, peak memory", max(peaks), "MB")


# In an order that leaves each something to do. {n} is new in each round.
COMMANDS = [
    ("status", "", 100), ("show", "10.0.0.{n}", 100), ("reset", "10.0.0.{n}", 100),
    ("top", "", 1000), ("metrics", "", None), ("check", "", None),
    ("explain", "GET /app --ip 10.0.1.{n}", None), ("take", "bench 10.0.1.{n}", None),
    ("ban", "192.0.2.{n}", None), ("bans", "", None), ("unban", "192.0.2.{n}", None),
    ("key add", "k{n} --plan paid", None), ("key list", "", None), ("key plan", "k{n} paid", None),
    ("key revoke", "k{n}", None), ("backup", "{folder}/copy{n}.db", None),
]


def command_timer(lab, config, name, arguments):
    numbers, folder = itertools.count(1), lab.new_folder("output")

    def timer():
        number = next(numbers)
        words = [word.format(n=number, folder=folder) for word in f"{name} {arguments}".split()]
        return timed(run, lab.program("fcgilimit"), "-c", config, *words)

    return timer


def commands(lab):
    """each command and the dashboard, with 1,000,000 clients and with 1,000"""
    configs = [crowded_config(lab), lab.config(limit("1000/day") + "rate.paid = 10000/day")]
    drive(lab, {"config": configs[1]}, clients=1000, seconds=0, warm_up=0)
    routes = {f"dashboard{i}": servers.nginx_pass(servers.fcgilimit(lab, config))
              + servers.NGINX_PARAMS + "fastcgi_param FCGILIMIT_MODE status;"
              for i, config in enumerate(configs)}
    port = servers.nginx(lab, routes)

    def row(name, timers, at_most):
        large, small = lab.rounds(*timers)
        return Row(f"{name}, 1,000,000 clients", median(large), "ms", "1,000 clients",
                   median(small), at_most=at_most, rounds={"ours": large, "peer": small})

    yield row("The dashboard", [partial(timed, servers.fetch, port, f"/{name}") for name in routes],
              1000)
    for name, arguments, at_most in COMMANDS:
        yield row(name, [command_timer(lab, config, name, arguments) for config in configs],
                  at_most)


def reload_timer(lab, count):
    """Times a change of rate, from saving the file to the first answer that shows it."""
    config = lab.config(many_limits("100000/day", count))
    route = "rewrite ^ /ours break;" + servers.nginx_pass(servers.fcgilimit(lab, config))
    port = servers.nginx(lab, {"app/s0/p0": route})
    amounts = itertools.count(100_001)

    def change():
        amount, deadline = str(next(amounts)), time.monotonic() + RELOAD_PATIENCE
        lab.config(many_limits(f"{amount}/day", count), folder=config.parent)
        while servers.fetch(port, "/app/s0/p0").getheader("X-RateLimit-Limit") != amount:
            if time.monotonic() > deadline:
                raise Failure("the worker did not reload its config")
            time.sleep(0.01)

    return partial(timed, change)


def reload(lab):
    """how soon a saved config is in force"""
    large, small = lab.rounds(reload_timer(lab, 200), reload_timer(lab, 1))
    yield Row("A reload, 200 limits", median(large), "ms", "one limit", median(small),
              at_most=2000, rounds={"ours": large, "peer": small})


def upload(port, path):
    if int(servers.fetch(port, path, body=bytes(BODY_SIZE)).content) != BODY_SIZE:
        raise Failure(f"{path} did not receive the whole body")


def download(port, path):
    if len(servers.fetch(port, f"{path}?send={BODY_SIZE}").content) != BODY_SIZE:
        raise Failure(f"{path} did not send the whole body")


def body(lab):
    """a large body to a CGI and from it, beside fcgiwrap"""
    worker = servers.fcgilimit(lab, lab.config(ROOMY))
    routes = {"ours": worker, "tiny.cgi": servers.fcgiwrap(lab)}
    port = servers.nginx(lab, routes, "fastcgi_buffering off; fastcgi_request_buffering off; "
                                      "fastcgi_buffer_size 64k; fastcgi_buffers 4 64k; "
                                      "client_body_buffer_size 64k;")
    size = BODY_SIZE // 1_000_000
    for action in (upload, download):
        ours, peer = ([size * 1000 / ms for ms in times] for times in lab.rounds(
            *(partial(timed, action, port, f"/{name}") for name in routes)))
        yield compare(f"A {size} MB {action.__name__}", ours, "fcgiwrap", peer, unit="MB/s")
    yield Row("Peak resident memory with those bodies", megabytes(worker.pid, "VmHWM"), "MB")
