"""What may share a store: containers, other configs, and a worker of the release before."""
import collections
import contextlib
import fcntl
import os
import shutil
import signal
import sqlite3
import sys

import pytest

from harness.site import address, in_parallel, statuses
from harness.system import SOURCE, give_away, need, until

DECIDE = {"FCGILIMIT_MODE": "auth"}


@pytest.fixture
def contain(site):
    """Starts a worker with its own users, process ids, /dev/shm and boot clock."""
    workers = []

    def start(boot_clock_ahead=0):
        unshare = [need("unshare"), "-rmpfT", "--mount-proc", f"--boottime={boot_clock_ahead}"]
        inside = ["sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
        workers.append(site.serve(through=unshare + inside))
        return workers[-1]

    yield start
    for worker in workers:
        kill(worker)


def kill(container):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(container.process.pid, signal.SIGKILL)
    container.process.wait()


def test_containers_on_one_volume_count_as_one(site, contain):
    site.configure(
        "[limit a]\nrate = 20/hour\n[limit b]\nper = all\nrate = 99999/hour",
        store="on_error = deny\ntimeout = 10s",
    )
    workers = [contain(), contain(), contain(boot_clock_ahead=86400), site.serve()]
    answers = in_parallel(
        lambda turn: workers[turn % 4].ask(ip=address(turn // 40), **DECIDE), 4000, threads=16
    )
    assert collections.Counter(statuses(answers)) == {200: 2000, 403: 2000}
    assert all(worker.process.poll() is None for worker in workers)


def test_containers_share_slots_and_a_dead_one_s_come_back(site, contain):
    site.configure("[limit slots]\nper = all\nconcurrent = 1\nwait = 0")
    first, second = contain(), contain()
    first.ask_later("/?gate=gate")
    until(site.runs)
    assert second.statuses(5, ip=address(1)) == [429] * 5
    kill(first)
    until(lambda: second.ask(ip=address(1)).status == 200)


def test_two_configs_keep_their_own_limits_and_share_bans(site):
    limits = "[limit a]\nrate = {}/hour\n[limit slots]\nper = all\nconcurrent = 1\nwait = 0"
    other = site.write("other.ini", site.configure(limits.format(5)).config.read_text())
    first = site.configure(limits.format(3), store="max_clients = 1").serve()
    second = site.serve(env={"FCGILIMIT_CONFIG": str(other)})
    assert second.ask(ip=address(1)).status == 200
    running = first.ask_later("/?gate=gate")
    until(lambda: len(site.runs()) == 2)
    assert second.statuses(6) == [200] * 5 + [429]
    site.open_gate("gate")
    assert [running.result().status] + first.statuses(3) == [200] * 3 + [429]
    assert [site.totals("a")[name] for name in ("clients", "allowed")] == [1, 3]

    site.run("-c", "other.ini", "reset", "192.0.2.1", cwd=site.folder)
    assert (first.ask().status, second.ask().status) == (429, 200)
    site.run("ban", "192.0.2.1")
    assert (first.ask().status, second.ask().status) == (403, 403)
    assert "another config" in site.run("-c", other, "check").stdout
    assert "another config" not in site.run("check").stdout


def test_scripts_with_two_configs_take_from_their_own_limits(site):
    other = site.write("other.ini", site.configure("[limit a]\nrate = 1/hour").config.read_text())
    for config, status in (site.config, 0), (other, 0), (site.config, 1), (other, 1):
        site.run("-c", config, "take", "a", "job", status=status)


def test_a_connection_of_format_version_1_can_no_longer_count_or_sweep(site):
    fixture = SOURCE / "tests/e2e/stores/1"
    for name in "state.db", "state-keys.db":
        give_away(shutil.copyfile(fixture / name, site.state / name))
    statements_of_version_1 = [
        "SELECT expires, state FROM records WHERE id = 1",
        "UPDATE OR FAIL records SET expires = 1, state = x'' WHERE id = 1",
        "REPLACE INTO records (id, expires, state, family) VALUES (1, 1, x'', 0)",
        "SELECT id, expires, family FROM records WHERE id >= 0 ORDER BY id",
    ]
    with contextlib.closing(sqlite3.connect(site.database, isolation_level=None)) as old:
        for statement in statements_of_version_1:
            old.execute(statement).fetchall()
        worker = site.configure((fixture / "fcgilimit.ini").read_text(), store="on_error = deny")
        assert worker.serve().ask("/log").remaining == 59
        for statement in statements_of_version_1:
            with pytest.raises(sqlite3.OperationalError, match="column"):
                old.execute(statement)


def test_a_build_with_another_layout_is_waited_out(site):
    site.configure("[limit a]\nrate = 3/hour").run("status")
    with (site.state / "state-live2").open("r+b") as theirs:
        magic = int.from_bytes(theirs.read(8), sys.byteorder)
        os.pwrite(theirs.fileno(), (magic + 8).to_bytes(8, sys.byteorder), 0)
        fcntl.flock(theirs, fcntl.LOCK_SH)
        assert "another build" in site.run("check", status=78).stderr
        workers = [site.serve(), site.serve()]
        assert statuses(worker.ask() for worker in workers * 2) == [200] * 3 + [429]
        assert "another build" in site.log and os.fstat(theirs.fileno()).st_nlink == 1
    until(lambda: not site.spare_files())
    site.run("check")
    assert site.serve().ask().status == 429
