"""While SQLite fails, the host counts as one and carries on from the counts that it had."""
import collections
import contextlib
import subprocess
import time

import pytest

from harness.servers import Server
from harness.site import address, in_parallel, statuses
from harness.system import UNPRIVILEGED, need, until

LIMIT = "[limit a]\nrate = 10/hour\nrate.paid = 99/hour\n"
SLOT = "[limit slots]\nper = all\nconcurrent = 1\nwait = 0\n"
DECIDE = {"FCGILIMIT_MODE": "auth"}


class Disk:
    """A small file system of the site's own, in a mount namespace that its programs enter."""

    def __init__(self, site):
        mount = f"mount -t tmpfs -o size=40m none {site.state} && echo ready && exec cat"
        self.site, self.keeper = site, site.start(
            need("unshare"), "-rm", "sh", "-c", mount, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.keeper.stdout.readline() == b"ready\n"
        self.enter = [need("nsenter"), f"-t{self.keeper.pid}", "-U", "-m", "--preserve-credentials"]
        for name in "program", "plain_program":
            script = f'#!/bin/sh\nexec {" ".join(self.enter)} {getattr(site, name)} "$@"'
            setattr(site, name, site.write(f"inside/{name}", script, 0o755))

    def shell(self, command):
        subprocess.run([*self.enter, "sh", "-c", command], check=True, **UNPRIVILEGED)

    @contextlib.contextmanager
    def full(self):
        self.shell(f"! cat /dev/zero >{self.site.state}/filler 2>/dev/null")
        yield
        self.shell(f"rm {self.site.state}/filler")

    @contextlib.contextmanager
    def read_only(self):
        self.shell(f"mount -o remount,ro none {self.site.state}")
        yield
        self.shell(f"mount -o remount,rw none {self.site.state}")

    @contextlib.contextmanager
    def locked(self):
        shell = self.site.start(
            *self.enter,
            need("sqlite3"),
            self.site.database,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        shell.stdin.write(b".timeout 9000\nBEGIN IMMEDIATE; SELECT 'held';\n")
        shell.stdin.flush()
        assert shell.stdout.readline() == b"held\n"
        yield
        shell.communicate()


def health(site):
    return site.run("status", "--check", status=None).stdout


@pytest.mark.parametrize("fault", [Disk.full, Disk.read_only, Disk.locked])
@pytest.mark.parametrize("how", ["plain CGI", "new workers"])
def test_counts_keys_bans_and_slots_hold_and_recovery_gives_no_quota(site, fault, how):
    disk = Disk(site.configure(LIMIT + SLOT, store="timeout = 200ms"))
    key = site.run("key", "add", "shop", "--plan", "paid").stdout.strip()
    site.run("ban", "192.0.2.66")
    assert [site.plain().status for _ in range(4)] == [200] * 4
    with fault(disk):
        workers = [site.serve() for _ in range(3 if how == "new workers" else 0)]
        ways = [worker.ask for worker in workers] or [site.plain] * 3
        assert statuses(ways[turn % 3]() for turn in range(12)) == [200] * 6 + [429] * 6
        assert statuses(ask(ip="192.0.2.2") for ask in ways) == [200] * 3
        assert [ask(HTTP_X_API_KEY=key).remaining for ask in ways] == [98, 97, 96]
        assert statuses(ask(ip="192.0.2.66") for ask in ways) == [403] * 3
        runs = len(site.runs())
        running = site.background.submit(ways[0], "/?gate=gate", address(1))
        until(lambda: len(site.runs()) > runs)
        assert ways[1](ip=address(2)).status == 429
        site.open_gate("gate")
        assert running.result().status == 200
        assert "CRITICAL" in health(site)
        assert site.log.count("the store is failing") == 1
    until(lambda: "CRITICAL" not in health(site))
    assert statuses(ask() for ask in ways) == [429] * 3

    for worker in workers:
        worker.stop()
    disk.shell(f"rm {site.state}/state-live2")
    assert site.plain().status == 429 and site.plain(ip="192.0.2.2").remaining == 6
    assert not site.spare_files()


def test_a_full_disk_under_mod_fcgid(site):
    disk = Disk(site.configure(LIMIT))
    server = Server(site, "apache-fcgid")
    assert statuses(server.get("/cgi-bin/probe.cgi") for _ in range(4)) == [200] * 4
    with disk.full():
        seen = statuses(in_parallel(lambda _: server.get("/cgi-bin/probe.cgi"), 300, threads=20))
        assert collections.Counter(seen) == {200: 6, 429: 294}
        assert "disk is full" in health(site)


def test_workers_that_were_running_follow_new_ones_off_a_folder_that_is_made_read_only(site):
    old = site.configure(LIMIT + SLOT).serve()
    assert old.statuses(4) == [200] * 4
    for path in [site.state, *site.state.iterdir()]:
        path.chmod(0o500)
    new = site.serve()
    until(lambda: 'store_up{store="sqlite"} 0' in old.ask(FCGILIMIT_MODE="metrics").text)
    until(lambda: "/dev/shm/fcgilimit" in open(f"/proc/{old.process.pid}/maps").read())
    assert statuses(worker.ask() for worker in [old, new] * 4) == [200] * 6 + [429] * 2


def test_a_long_request_does_not_keep_the_store_from_recovering(site):
    disk = Disk(site.configure(LIMIT))
    assert site.plain().status == 200
    with disk.read_only():
        worker = site.serve()
        running = worker.ask_later("/?gate=gate")
        until(lambda: len(site.runs()) == 2)
    until(lambda: not site.spare_files())
    until(lambda: 'store_up{store="sqlite"} 1' in worker.ask(FCGILIMIT_MODE="metrics").text)
    assert worker.ask(ip=address(1)).status == 200
    assert site.log.count("is failing") == 1 and not running.done()


def test_each_of_two_failures_in_a_minute_is_logged(site):
    worker = site.configure("[limit a]\nrate = 9999/hour", store="timeout = 100ms").serve()
    for count in 1, 2:
        assert worker.ask().status == 200
        with site.sqlite_shell("BEGIN IMMEDIATE"):
            assert worker.statuses(3) == [200] * 3
        assert site.log.count("is failing") == count
        until(lambda: "works again" in site.log)


def test_a_client_is_shown_and_let_back_in_while_the_store_fails(site):
    worker = site.configure(LIMIT + "ban = 1h after 2", store="timeout = 100ms").serve()
    assert worker.ask().status == 200
    with site.sqlite_shell("BEGIN IMMEDIATE"):
        assert worker.statuses(12) == [200] * 9 + [429] * 3
        assert "192.0.2.1" in site.run("bans").stdout
        site.run("reset", "192.0.2.1")
        assert "192.0.2.1" not in site.run("bans").stdout
        assert worker.ask().remaining == 9


def test_a_checkpoint_that_fails_is_a_failing_store(site):
    """The log may grow to 12 MB, but the database is past that size already."""
    site.configure("".join(f"[limit a{n}]\nrate = 1/hour\n" for n in range(100))).run("status")
    with site.sqlite_shell(
        "CREATE TABLE ballast AS SELECT zeroblob(13000000); PRAGMA wal_checkpoint(TRUNCATE)"
    ):
        pass
    worker = site.serve(through=[need("prlimit"), "--fsize=12000000:"])
    numbers = iter(range(1, 2000))
    until(lambda: worker.ask(ip=address(next(numbers)), **DECIDE) and "is failing" in site.log, 60)
    assert "File too large" in site.log or "full" in site.log
    log_size = (site.state / "state.db-wal").stat().st_size
    for _ in range(50):
        assert worker.statuses(2, ip=address(next(numbers)), **DECIDE) == [200, 403]
    assert (site.state / "state.db-wal").stat().st_size == log_size < 12_000_000
    assert 'store_up{store="sqlite"} 0' in worker.ask(FCGILIMIT_MODE="metrics").text


def test_the_log_is_synced_within_seconds_but_not_for_each_request(site):
    trace = site.scratch / "trace"
    worker = site.configure("[limit a]\nrate = 9999/hour").serve(
        through=[need("strace"), "-Dfy", "-e", "trace=fdatasync", "-o", trace],
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )

    def syncs():
        return trace.read_text().count("state.db-wal")

    assert worker.ask(**DECIDE).status == 200
    before, started = syncs(), time.monotonic()
    assert worker.statuses(200, **DECIDE) == [200] * 200
    assert syncs() - before <= 1 + (time.monotonic() - started) / 3
    before = syncs()
    until(lambda: worker.ask(**DECIDE) and syncs() > before, patience=10)
