"""make soak: ten minutes of mixed clients and reloads, after which nothing may still be growing."""
import collections
import itertools
import os
import random
import time

from harness import fastcgi
from harness.site import address
from harness.system import connect, kilobytes

SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
SAMPLES = 60
CONFIG = """
[plan browser]
cookie = 1h
[limit pages]
rate = {}/5s
rate.paid = 5000/5s
ban = 3s after 20
[limit bytes]
rate = 5MB/5s
algorithm = token-bucket
[limit login]
match = /?password
per = param:user
rate = 3/5s
algorithm = sliding-counter
[limit slow]
match = /slow
per = all
rate = 50/s
algorithm = leaky-bucket
[limit workers]
per = all
concurrent = 4
"""


def visit(site, worker, chance, strangers, key):
    """One request of a random kind. Returns its status."""
    kind = chance.random()
    if kind < 0.6:
        number = next(strangers)
        return worker.ask(
            ip=f"2001:db8:{number >> 16:x}:{number & 0xffff:x}::1", FCGILIMIT_MODE="auth"
        ).status
    if kind < 0.9:
        return worker.ask(ip=address(chance.randrange(5)), HTTP_ACCEPT="text/html").status
    if kind < 0.91:
        with connect(worker.socket) as connection:
            request = fastcgi.opening(site.params("/?do=echo", CONTENT_LENGTH=9))
            connection.sendall(request[: chance.randrange(2 * len(request))])
        return "left"
    url, body, params = chance.choice(
        [
            ("/?do=send&size=200000", b"", {}),
            ("/slow", b"", {}),
            ("/?do=crash", b"", {}),
            ("/?do=login", f"user={chance.randrange(50)}&password=x".encode(), {}),
            ("/?do=count", b"x" * 90_000, {"HTTP_X_API_KEY": key}),
            ("/", b"", {"FCGILIMIT_MODE": "status"}),
        ]
    )
    return worker.ask(url, address(chance.randrange(100, 900)), body, **params).status


def measure(site, workers):
    pids = [worker.process.pid for worker in workers]
    return {
        "memory, kB": sum(kilobytes(pid, "VmRSS") for pid in pids),
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
        "database, kB": site.database.stat().st_size // 1000,
        "log, kB": (site.state / "state.db-wal").stat().st_size // 1000,
    }


def test_everything_levels_off(site):
    key = (
        site.configure(CONFIG.format(20)).run("key", "add", "shop", "--plan", "paid").stdout.strip()
    )
    workers, strangers = [site.serve() for _ in range(3)], itertools.count()
    deadline = time.monotonic() + SECONDS

    def client(seed):
        chance, seen = random.Random(seed), collections.Counter()
        while time.monotonic() < deadline:
            seen[visit(site, chance.choice(workers), chance, strangers, key)] += 1
        return seen

    clients, samples = [site.background.submit(client, seed) for seed in range(8)], []
    for number in range(SAMPLES - 1):
        time.sleep(SECONDS / SAMPLES)
        site.configure(CONFIG.format(20 + number % 2))
        assert not any("is failing" in log for log in site.request_logs)
        site.request_logs.clear()
        samples.append(measure(site, workers))

    seen = sum((each.result() for each in clients), collections.Counter())
    print("\nAnswers:", dict(seen))
    assert set(seen) <= {200, 403, 429, 502, "left"}
    for name in samples[0]:
        _, middle, last = (
            max(sample[name] for sample in samples[start : start + SAMPLES // 3])
            for start in range(0, SAMPLES, SAMPLES // 3)
        )
        print(f"{name}: at most {middle} in the middle third, and {last} in the last")
        assert last <= middle * (1.5 if name == "descriptors" else 1.15)
    site.request_logs.clear()
