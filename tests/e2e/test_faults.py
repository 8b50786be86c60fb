"""Faults in the store and the machine, under load from several processes."""
import collections
import contextlib
import itertools
import os
import pathlib
import random
import shutil
import signal
import subprocess
import time

import pytest

from harness.site import address, in_parallel, statuses
from harness.system import (
    UNPRIVILEGED,
    connect,
    give_away,
    is_listening,
    need,
    shifted_clock,
    until,
)

# Requests that are only decided run no app, so the store is what is kept busy.
DECIDE = {"FCGILIMIT_MODE": "auth"}
LIMITS = (
    "[limit a]\nmatch = /a\nrate = 3/hour\nrate.paid = 99/hour\n"
    "[limit load]\nmatch = /load\nrate = 9/s\n"
)
FRESH = itertools.count(0x1000)


@contextlib.contextmanager
def load(site, workers, threads=4):
    """Keeps the workers writing. Yields the statuses, to which a broken connection adds 0."""
    seen, done = [], []

    def keep_asking(number):
        for turn in range(100_000):
            if done:
                return
            try:
                seen.append(
                    workers[turn % len(workers)]
                    .ask("/load", address(number * 999 + turn % 999), **DECIDE)
                    .status
                )
            except OSError:
                seen.append(0)
                time.sleep(0.005)

    askers = [site.background.submit(keep_asking, number) for number in range(threads)]
    until(lambda: len(seen) > 20)
    try:
        yield seen
    finally:
        done.append(True)
        for asker in askers:
            asker.result()


def count_as_one(workers):
    ip = address(next(FRESH))
    return [worker.ask("/a", ip).status for worker in (workers * 4)[:4]] == [200] * 3 + [429]


def is_healthy(worker):
    return 'store_up{store="sqlite"} 1' in worker.ask(FCGILIMIT_MODE="metrics").text


def sql(path, statement):
    return subprocess.run(
        [need("sqlite3"), "-cmd", ".timeout 9000", path, statement],
        check=True,
        capture_output=True,
        text=True,
        **UNPRIVILEGED,
    ).stdout.strip()


def test_two_hundred_kills_never_allow_more_than_the_limit(site):
    # Each request writes 30 records, so that kills meet commits and checkpoints.
    padding = "".join(f"[limit pad{number}]\nrate = 999/hour\n" for number in range(30))
    site.configure(
        "[limit a]\nper = header:X-Account\nrate = 5/hour\nvalues_per_address = 999\n"
        "[limit slots]\nper = all\nconcurrent = 2\n" + padding,
        store="on_error = deny\ntimeout = 5s",
    )
    site.write("cgi-bin/probe.cgi", '#!/bin/sh\necho "$HTTP_X_ACCOUNT" >>~/served\necho', 0o755)
    workers, chance, seen, done = [site.serve() for _ in range(4)], random.Random(1), [], []
    numbers = itertools.count()

    def keep_asking(mode):
        while not done and (number := next(numbers)) < 200_000:
            with contextlib.suppress(OSError):
                answer = workers[number % 4].ask(
                    ip=address(number % 9999), HTTP_X_ACCOUNT=number // 8, **mode
                )
                seen.append((number // 8, answer.status, bool(mode)))

    askers = [
        site.background.submit(keep_asking, mode) for mode in [{}, {}, {}, DECIDE, DECIDE, DECIDE]
    ]
    try:
        for _ in range(200):
            victim, progress = chance.randrange(4), len(seen)
            workers[victim].stop(signal.SIGKILL)
            workers[victim] = site.serve(workers[victim].socket)
            until(lambda: any(status for _, status, _ in seen[progress:]), patience=5)
    finally:
        done.append(True)
    assert [asker.result() for asker in askers]

    passed = [account for account, status, decided in seen if decided and status == 200]
    passed += map(int, (site.scratch / "served").read_text().split())
    assert max(collections.Counter(passed).values()) == 5
    assert 503 not in [status for _, status, _ in seen]
    assert sql(site.database, "PRAGMA integrity_check") == "ok"
    assert site.totals("slots")["running"] == 0


def threads_of(worker, fact):
    texts = []
    for path in pathlib.Path(f"/proc/{worker.process.pid}/task").glob(f"*/{fact}"):
        with contextlib.suppress(OSError):
            texts.append(path.read_text())
    return texts


def stop_while_it_waits_for_sqlite(site, worker):
    """Returns whether it has the writer lock; its wait may have ended just before the signal."""
    worker.process.send_signal(signal.SIGCONT)
    with site.sqlite_shell("BEGIN IMMEDIATE"):
        worker.ask_later("/load")
        until(lambda: any("nanosleep" in place for place in threads_of(worker, "wchan")))
        worker.process.send_signal(signal.SIGSTOP)
        until(lambda: all("T (stopped)" in status for status in threads_of(worker, "status")))
    return "does not finish" in site.run("status", "--check", status=None).stdout


@contextlib.contextmanager
def stopped_in_the_lock(site, _workers):
    holder = site.serve()
    holder.ask("/load")
    until(lambda: stop_while_it_waits_for_sqlite(site, holder), patience=30)
    yield
    holder.process.send_signal(signal.SIGCONT)


def held_by_a_shell(site, _workers):
    return site.sqlite_shell("BEGIN IMMEDIATE")


@contextlib.contextmanager
def soft_limit(workers, resource, value):
    def prlimit(worker, *options):
        command = [need("prlimit"), f"--pid={worker.process.pid}", *options]
        return subprocess.check_output(command, text=True, **UNPRIVILEGED).strip()

    before = prlimit(workers[0], f"--{resource}", "--output=SOFT", "--noheadings")
    for worker in workers:
        prlimit(worker, f"--{resource}={value}:")
    yield
    for worker in workers:
        prlimit(worker, f"--{resource}={before}:")


def full_disk(_site, workers):
    """No file can grow past a size that the log has reached."""
    return soft_limit(workers, "fsize", 2000)


@contextlib.contextmanager
def read_only_folder(site, _workers):
    site.database.rename(site.scratch / "away.db")
    site.state.chmod(0o555)
    yield
    site.state.chmod(0o755)


@pytest.mark.parametrize(
    "fault", [stopped_in_the_lock, held_by_a_shell, full_disk, read_only_folder]
)
def test_on_error_applies_and_service_returns(site, fault):
    site.configure(
        LIMITS
        + "".join(
            f"[limit {mode}]\nmatch = /{mode}\nrate = 1/hour\non_error = {mode}\n"
            for mode in ("allow", "deny")
        ),
        store="timeout = 1s",
    )
    workers = [site.serve() for _ in range(2)]
    assert count_as_one(workers)
    with fault(site, workers), load(site, workers) as seen:
        for worker in workers:
            until(lambda: worker.ask("/deny", address(next(FRESH))).status == 503, patience=5)
            start = time.monotonic()
            assert worker.statuses(2, "/allow") == [200, 200]
            assert time.monotonic() - start < 6, "each of them waited for the store"
        assert not is_healthy(workers[0])
        until(lambda: count_as_one(workers), patience=5)
    assert set(seen) <= {200, 403}
    until(lambda: is_healthy(workers[0]) and count_as_one(workers))
    assert site.log.count("the store is failing") == 1


def test_an_outside_reader_holds_nobody_up(site):
    workers = [site.configure(LIMITS, store="on_error = deny").serve(), site.serve()]
    assert count_as_one(workers)
    with site.sqlite_shell("BEGIN; SELECT count(*) FROM records"), load(site, workers) as seen:
        until(lambda: len(seen) > 1000, patience=60)
        assert count_as_one(workers)
    assert "failing" not in site.log


def test_a_store_that_cannot_be_made_is_made_later(site):
    site.configure(LIMITS).state.chmod(0o555)
    workers = [site.serve() for _ in range(2)]
    assert workers[0].statuses(4, "/a") == [200] * 3 + [429]
    assert "Permission denied" in site.run("status", "--check", status=2).stdout
    site.state.chmod(0o755)
    until(lambda: count_as_one(workers))


def delete(path):
    path.unlink()


def truncate(path):
    os.truncate(path, 0)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(random.Random(1).randbytes(path.stat().st_size))


@pytest.mark.parametrize("harm", [delete, truncate, overwrite])
@pytest.mark.parametrize("name", ["state.db", "state.db-wal", "state.db-shm", "state-live2"])
def test_workers_end_up_on_one_store_and_keys_and_bans_outlive_it(site, harm, name):
    site.configure(LIMITS).env["ASAN_OPTIONS"] = site.env[
        "TSAN_OPTIONS"
    ] = "handle_sigbus=0:handle_segv=0"
    key = site.run("key", "add", "shop", "--plan", "paid").stdout.strip()
    site.run("ban", "192.0.2.66")
    sql(site.database, "PRAGMA wal_checkpoint(TRUNCATE)")
    workers = [site.serve() for _ in range(3)]
    with load(site, workers):
        harm(site.state / name)
        workers.append(site.serve())

        def recovered():
            for number, worker in enumerate(workers):
                if worker.process.poll() is not None:
                    assert (
                        name in ("state.db-shm", "state-live2") and harm != delete
                    ), "only a mapping may kill"
                    workers[number] = site.serve(worker.socket)
            with contextlib.suppress(OSError):
                return count_as_one(workers) and all(map(is_healthy, workers))

        until(lambda: all(recovered() for _ in range(20)), patience=30)
    assert site.plain("/a", HTTP_X_API_KEY=key).remaining == 98
    assert [worker.ask(ip="192.0.2.66").status for worker in workers] == [403] * 4
    if name == "state.db" and harm == truncate:
        assert list(site.state.glob("state.db.damaged-*"))


def test_a_log_that_is_emptied_while_all_is_quiet(site):
    """Its index still points into it, and nothing that is written fills the gap first."""
    workers = [site.configure(LIMITS).serve(), site.serve()]
    assert count_as_one(workers)
    workers[1].ask("/load")
    truncate(site.state / "state.db-wal")
    until(lambda: count_as_one(workers[:1]) and is_healthy(workers[0]), patience=5)
    until(lambda: count_as_one(workers) and all(map(is_healthy, workers)), patience=5)


def test_rubbish_in_the_shared_file_never_reaches_the_store(site):
    worker = site.configure(LIMITS).serve()
    assert worker.statuses(4, "/a") == [200] * 3 + [429]
    shared = site.state / "state-live2"
    with shared.open("r+b") as file:
        file.write(random.Random(2).randbytes(100_000))
        worker.statuses(5, "/load")
        until(lambda: os.fstat(file.fileno()).st_nlink == 0)
    until(lambda: is_healthy(worker) and count_as_one([worker]))
    assert worker.ask("/a").status == 429
    assert abs(int(sql(site.database, "SELECT now - wall FROM clock"))) < 60_000


def test_the_whole_folder_is_deleted(site):
    workers = [site.configure(LIMITS).serve(), site.serve()]
    with load(site, workers) as seen:
        site.state.rename(site.scratch / "gone")
        shutil.rmtree(site.scratch / "gone")
        until(
            lambda: site.database.exists() and count_as_one(workers) and site.totals("a")["refused"]
        )
    assert set(seen) <= {200, 403}


def test_a_damaged_store_is_set_aside_whole(site):
    site.configure(LIMITS, store="on_error = deny")
    site.database.write_bytes(rubbish := b"not a database\n" * 500)
    give_away(site.database)
    assert count_as_one([site.serve(), site.serve()])
    assert [path.read_bytes() for path in site.state.glob("state.db.damaged-*[0-9]")] == [rubbish]


def test_damaged_keys_are_never_replaced(site):
    keys = site.configure(LIMITS).state / "state-keys.db"
    keys.write_bytes(rubbish := b"not a database\n" * 500)
    give_away(keys)
    assert site.serve().statuses(4, "/a") == [200] * 3 + [429]
    assert "state-keys.db: file is not a database" in site.log and keys.read_bytes() == rubbish


@pytest.mark.parametrize("name", ["state.db", "state-keys.db"])
@pytest.mark.parametrize(
    "change, reason", [("user_version = 9", "newer"), ("application_id = 7", "another program")]
)
def test_a_database_that_is_not_ours_to_change_is_left_untouched(site, name, change, reason):
    site.configure(LIMITS).run("status")
    sql(site.state / name, f"PRAGMA {change}")
    before = (site.state / name).read_bytes()
    worker = site.serve()
    assert worker.statuses(4, "/a") == [200] * 3 + [429]
    assert reason in site.run("status", "--check", status=2).stdout
    assert reason in site.run("check", status=78).stderr
    worker.stop()
    assert (site.state / name).read_bytes() == before and not list(site.state.glob("*damaged*"))


def test_side_files_as_a_power_cut_leaves_them(site):
    site.configure(
        LIMITS + "[limit slots]\nper = all\nconcurrent = 1\nwait = 0", store="on_error = deny"
    )
    worker = site.serve()
    assert worker.statuses(2, "/a") == [200, 200]
    running = worker.ask_later("/?gate=gate")
    until(lambda: len(site.runs()) == 3)
    copies = {path: path.read_bytes() for path in site.state.iterdir()}
    site.open_gate("gate")
    running.result()
    worker.stop()
    boot_id = pathlib.Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    for path, content in copies.items():
        path.write_bytes(
            content.replace(boot_id, b"0" * 36) if path.name == "state-live2" else content
        )
    assert site.serve().statuses(2, "/a") == [200, 429]
    assert site.totals("a")["clients"] == 1


def test_thirty_two_workers_create_the_store_at_once(site):
    site.configure(
        "[limit a]\nrate = 20/hour", store="on_error = deny\ntimeout = 10s"
    ).state.rmdir()
    os.mkfifo(start := site.scratch / "start", 0o644)
    pistol = os.open(start, os.O_RDWR)
    workers = [
        site.serve(through=["sh", "-c", f'read -r _ <{start}; exec "$@"', "sh"], wait=False)
        for _ in range(32)
    ]
    os.write(pistol, b"\n" * 32)
    until(lambda: all(is_listening(worker.socket) for worker in workers), patience=60)
    os.close(pistol)
    assert (
        sorted(statuses(in_parallel(lambda number: workers[number].ask(), 32)))
        == [200] * 20 + [429] * 12
    )


def test_descriptors_run_out(site):
    site.configure("[limit a]\nrate = 999/hour")
    worker = site.serve(through=[need("prlimit"), "--nofile=64"])
    idle = [connect(worker.socket) for _ in range(200)]
    assert worker.ask().status == 200
    for connection in idle:
        connection.close()

    requests = [worker.ask_later("/?gate=gate") for _ in range(40)]
    until(lambda: "Too many open files" in site.log)
    site.open_gate("gate")
    assert {request.result().status for request in requests if not request.exception()} <= {
        200,
        502,
    }
    assert worker.ask().status == 200 and is_healthy(worker)


def test_threads_and_processes_run_out(site, serve):
    worker = serve("[limit a]\nrate = 20/s\nalgorithm = leaky-bucket\nqueue = 99")
    worker.ask()
    with soft_limit([worker], "nproc", 1):
        assert statuses(in_parallel(lambda _: worker.ask(**DECIDE), 20)) == [200] * 20
        assert worker.ask().status == 502
    assert site.log.count("cannot start another thread") == 1
    assert worker.ask().status == 200


@pytest.mark.parametrize(
    "algorithm", ["sliding-log", "fixed-window", "sliding-counter", "token-bucket"]
)
def test_setting_the_clock_gives_no_quota_and_locks_nobody_out(site, algorithm):
    site.configure(
        f"[limit a]\nmatch = /a\nrate = 5/9years\nalgorithm = {algorithm}\n"
        f"[limit b]\nmatch = /b\nrate = 1/200ms\nalgorithm = {algorithm}",
        store="on_error = deny",
    )
    workers = [site.serve(env=shifted_clock(site, "+0")) for _ in range(2)]
    results = []
    for step in ["+0", "-2d", "+1", "-1", "+365d", "-365d", "+0", "-10", "+0", "-10"]:
        shifted_clock(site, step)
        answer = workers[len(results) % 2].ask("/a")
        results.append(answer.status)
        if step == "+365d":
            assert int(answer.headers["X-RateLimit-Reset"]) > time.time() + 360 * 86400
        until(lambda: workers[0].ask("/b").status == 200, patience=3)
    assert results == [200] * 5 + [429] * 5


def test_a_live_store_is_backed_up_and_restored(site):
    key = site.configure(LIMITS).run("key", "add", "shop", "--plan", "paid").stdout.strip()
    workers = [site.serve(), site.serve()]
    assert workers[0].statuses(2, "/a") == [200, 200]
    with load(site, workers):
        for _ in range(2):
            site.run("backup", site.scratch / "copy.db")
    site.run("backup", site.database, status=73)
    site.run("backup", site.scratch / "no/such.db", status=73)
    site.stop_all()

    for path in site.state.iterdir():
        path.unlink()
    for suffix in ".db", "-keys.db":
        assert sql(site.scratch / f"copy{suffix}", "PRAGMA integrity_check") == "ok"
        give_away(shutil.copy(site.scratch / f"copy{suffix}", site.state / f"state{suffix}"))
    worker = site.serve()
    assert worker.statuses(2, "/a") == [200, 429]
    assert worker.ask("/a", HTTP_X_API_KEY=key).remaining == 98
