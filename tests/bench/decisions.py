"""Decisions with no web server, all through the driver in decide.c."""

import contextlib
import hashlib
import ipaddress
import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import geometric_mean, median

from lab import RUN_PATIENCE, Failure, limit, make_folder, many_limits, run
from report import Row, compare
from servers import Redis

ALGORITHMS = ["sliding-log", "token-bucket"]
PEER = "Redis with Lua"
HOUR = 3_600_000
# So slow a refill that no client's record lapses during a run, and more than any will use.
ROOMY = (1000, HOUR)
MILLION = 1_000_000


def rate_text(rate):
    return f"{rate[0]}/{rate[1]}ms"


def drive(lab, side, allowed=1.0, **options):
    """One run of the driver. `allowed` is the share of requests that the workload should pass."""
    options = {"seconds": lab.options.seconds, "threads": 16, **options}
    words = [f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
             for name, value in {**side, **options}.items()]
    result = json.loads(run(lab.program("decide"), *words,
                            patience=RUN_PATIENCE + options["seconds"]))
    if options["seconds"] > 0 and abs(result["allowed"] - allowed) > (0.01 if allowed < 1 else 0):
        raise Failure(f"decide {' '.join(words)} allowed {result['allowed']:.2%} of "
                      f"{result['per_second']} requests a second, not {allowed:.0%}")
    return result


def drive_ours(lab, limits, store="", **options):
    config = lab.config(limits, store=store)
    result = drive(lab, {"config": config}, **options)
    shutil.rmtree(config.parent)
    return result


def drive_redis(lab, redis, algorithm, rate, **options):
    script = redis.script(algorithm, *rate)
    result = drive(lab, dict(zip(["redis", "sha", "amount", "window"], script.words())), **options)
    redis.call("FLUSHALL")
    return result


def duel(lab, redis, algorithm, rate=ROOMY, **options):
    return lab.rounds(partial(drive_ours, lab, limit(rate_text(rate), algorithm), **options),
                      partial(drive_redis, lab, redis, algorithm, rate, **options))


def speeds(results):
    return [result["per_second"] for result in results]


def ratio_row(work, results, at_least=None, beside=PEER):
    return compare(work, speeds(results[0]), beside, speeds(results[1]), at_least)


def mean_row(work, rows, at_least):
    return compare(f"{work}, geometric mean", [geometric_mean(row.ours for row in rows)], PEER,
                   [geometric_mean(row.peer for row in rows)], at_least)


def threads(lab):
    """all allowed, 10,000 clients, 1 to 64 threads, beside Redis"""
    redis = Redis(lab)
    for algorithm in lab.options.algorithms:
        rows = []
        for count in (1, 4, 16, 64):
            rows.append(ratio_row(f"{algorithm}, {count} thread{'s' * (count > 1)}",
                                  duel(lab, redis, algorithm, threads=count)))
            yield rows[-1]
        yield mean_row(f"{algorithm}, threads", rows, 2)


def processes(lab):
    """the same from 4 and 16 processes, and the longest wait"""
    redis = Redis(lab)
    for algorithm in lab.options.algorithms:
        rows = []
        for count in (4, 16):
            results = duel(lab, redis, algorithm, threads=1, processes=count)
            rows.append(ratio_row(f"{algorithm}, {count} processes", results))
            yield rows[-1]
            ours, peer = ([result["longest_ms"] for result in side] for side in results)
            yield Row(f"{algorithm}, {count} processes, longest wait", max(ours), "ms", PEER,
                      max(peer), at_most=25, rounds={"ours": ours, "peer": peer})
        yield mean_row(f"{algorithm}, processes", rows, 2)


def flood(lab):
    """95% of requests refused, beside Redis"""
    redis = Redis(lab)
    for algorithm in lab.options.algorithms:
        yield ratio_row(f"{algorithm}, a flood, 95% refused",
                        duel(lab, redis, algorithm, flood=95, allowed=0.05), 10)


def scrape_ours(lab, limits, **options):
    """Adds how much the database grew in the last third of the run, and its final size."""
    config = lab.config(limits)
    database = config.parent / "state.db"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(drive, lab, {"config": config}, **options)
        time.sleep(options["warm_up"] + options["seconds"] / 2)
        before = database.stat().st_size if database.exists() else 1
        result = running.result()
    after = database.stat().st_size
    return {**result, "size": after / 1e6, "growth": (after / before - 1) * 100}


def scrape(lab):
    """a new client in each request, while records expire, beside Redis"""
    redis = Redis(lab)
    rate = (1, 250)
    options = {"clients": 0, "warm_up": lab.options.seconds, "seconds": 2 * lab.options.seconds}
    for algorithm in lab.options.algorithms:
        results = lab.rounds(
            partial(scrape_ours, lab, limit(rate_text(rate), algorithm), **options),
            partial(drive_redis, lab, redis, algorithm, rate, **options))
        yield ratio_row(f"{algorithm}, a scrape", results, 1)
        size, growth = ([result[name] for result in results[0]] for name in ("size", "growth"))
        # A file that nothing left would grow by 50%. Its high-water mark moves a little anyway.
        yield Row(f"{algorithm}, a scrape, late growth of {median(size):.1f} MB", median(growth),
                  "%", at_most=10, rounds={"ours": growth})
        results = lab.rounds(*(partial(drive_ours, lab, limit("60/min", algorithm), clients=0,
                                       cancel=share) for share in (100, 0)))
        yield ratio_row(f"{algorithm}, a scrape, all turned away", results, beside="all let in")


def crowded_config(lab):
    """A store with a million clients is filled once in a run. Its config names this lab's app."""
    filled = next(lab.common.glob("crowded-*/filled"), None)
    config = lab.config(limit("1000/day") + "rate.paid = 10000/day",
                        folder=filled.parent if filled else make_folder(lab.common, "crowded"))
    if not filled:
        drive(lab, {"config": config}, clients=MILLION, threads=64, seconds=0, warm_up=0)
        config.with_name("filled").touch()
    return config


def million(lab):
    """1,000,000 clients, beside 10,000"""
    crowded = {"config": crowded_config(lab)}
    results = lab.rounds(partial(drive, lab, crowded, clients=MILLION, skip_fill=True),
                         partial(drive_ours, lab, limit("1000/day")))
    yield ratio_row("1,000,000 clients", results, 0.5, "10,000 clients")


def long_log(lab):
    """a sliding log of 1,000,000 entries, beside one of 10"""
    # One busy client adds an entry each millisecond, so the window sets the length of its log.
    results = lab.rounds(*(partial(drive_ours, lab, limit(rate_text((10**12, entries))), clients=1,
                                   history=entries) for entries in (MILLION, 10)))
    yield ratio_row("A log of 1,000,000 entries", results, 0.8, "10 entries")


@contextlib.contextmanager
def registry_of(lab, config):
    """The commands sync each change, which is too slow for so many. They check the result."""
    run(lab.program("fcgilimit"), "-c", config, "bans")
    with contextlib.closing(sqlite3.connect(config.parent / "state-keys.db")) as registry:
        with registry:
            yield registry


def add_keys(lab, config, count):
    with registry_of(lab, config) as registry:
        secret, = registry.execute("SELECT secret FROM secrets WHERE name = 0").fetchone()
        registry.executemany("INSERT INTO keys VALUES (?, ?, 'paid', 0)", (
            (hashlib.blake2b(b"bench-key-%d" % i, digest_size=16, key=secret).digest(), f"k{i}")
            for i in range(count)))


def add_bans(lab, config, count):
    """Ranges of four sizes, none of which holds a client of the driver."""
    first = ipaddress.ip_address("::ffff:100.64.0.0")
    with registry_of(lab, config) as registry:
        registry.executemany("INSERT INTO bans VALUES (?, ?, 0)", (
            ((128, 126, 124, 120)[i % 4], (first + 256 * i).packed) for i in range(count)))
    run(lab.program("fcgilimit"), "-c", config, "unban", first.ipv4_mapped)
    run(lab.program("fcgilimit"), "-c", config, "ban", first.ipv4_mapped)


def policy(lab):
    """200 limits with 1,000 patterns, 100,000 keys, and 10,000 bans, beside one limit"""
    rate = rate_text(ROOMY)

    def with_registry(add, count, **options):
        config = lab.config(limit(rate) + f"rate.paid = {rate}")
        add(lab, config, count)
        return drive(lab, {"config": config}, sections=200, **options)

    plain, limits, keys, bans = lab.rounds(
        partial(drive_ours, lab, limit(rate), sections=200),
        partial(drive_ours, lab, many_limits(rate, 200), sections=200),
        partial(with_registry, add_keys, 100_000, keys=100_000),
        partial(with_registry, add_bans, 10_000))
    for work, results in (("200 limits and 1,000 patterns", limits), ("100,000 API keys", keys),
                          ("10,000 bans", bans)):
        yield ratio_row(work, (results, plain), 0.7, "one limit")


def redis_store(lab):
    """fcgilimit with its counters in Redis, beside the Lua token bucket"""
    redis = Redis(lab)

    def ours(rate, clients):
        result = drive_ours(lab, limit(rate_text(rate), "token-bucket"),
                            store=f"redis = {redis.socket}", clients=clients)
        redis.call("FLUSHALL")
        return result

    for work, rate, clients, at_least in (("spread keys", ROOMY, 10_000, 0.8),
                                          ("one hot key", (10**8, 24 * HOUR), 1, 0.5)):
        results = lab.rounds(partial(ours, rate, clients), partial(
            drive_redis, lab, redis, "token-bucket", rate, clients=clients))
        yield ratio_row(f"The Redis store, {work}", results, at_least)
