"""Input far past each stated limit is refused by a process that has no room to hold it."""
import contextlib
import os
import subprocess

import pytest

from harness import fastcgi
from harness.system import SANITIZED, UNPRIVILEGED, connect, need

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
HUGE = 300_000_000


def capped():
    return [need("prlimit"), "--data=100000000"]


def run_capped(site, *arguments):
    command = [*capped(), site.program, *arguments]
    return subprocess.run(
        command, env=site.env, capture_output=True, text=True, timeout=60, **UNPRIVILEGED
    )


def test_params_fields_and_an_apps_headers(site):
    worker = site.configure("[limit a]\nmatch = ?a\nrate = 0").serve(through=capped())
    megabyte = b"x" * 1_000_000
    with connect(worker.socket) as connection:
        with contextlib.suppress(OSError):
            connection.sendall(fastcgi.opening({})[:16])
            for _ in range(HUGE // len(megabyte)):
                connection.sendall(fastcgi.records(fastcgi.PARAMS, megabyte))
        assert fastcgi.read_answer(connection).status == 431

    with connect(worker.socket) as connection:
        connection.sendall(fastcgi.opening(site.params(body=b"x", CONTENT_LENGTH=HUGE)))
        for _ in range(HUGE // len(megabyte)):
            connection.sendall(fastcgi.records(fastcgi.STDIN, megabyte))
        connection.sendall(fastcgi.records(fastcgi.STDIN))
        assert fastcgi.read_answer(connection).status == 403

    assert worker.ask("/?do=headers").status == 502
    assert worker.ask().status == 200


def test_a_config(site):
    os.truncate(site.configure("").config, HUGE)
    done = run_capped(site, "check")
    assert done.returncode == 78 and "larger than 16 MiB" in done.stderr


def test_a_log_line(site):
    log = site.configure("[limit a]\nrate = 1/min").write("a.log", "x")
    os.truncate(log, HUGE)
    done = run_capped(site, "replay", log)
    assert done.returncode == 65 and "longer than 128 KiB" in done.stderr
