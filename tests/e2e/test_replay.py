"""Choosing a limit from a log."""
import gzip
import json
import os
import pty
import subprocess

import pytest

from harness.servers import Server
from harness.site import statuses
from harness.system import UNPRIVILEGED, until


def line(client="192.0.2.1", second=0, path="/", status=200, size=5, user="-"):
    time = f"02/Jan/2027:15:{second // 60:02}:{second % 60:02} +0000"
    return f'{client} - {user} [{time}] "GET {path} HTTP/1.1" {status} {size}\n'


def replay(site, config, log):
    (site.folder / "a.log").write_bytes(log.encode() if isinstance(log, str) else log)
    return site.configure(config).json("replay", site.folder / "a.log")


def test_the_suggested_rate_leaves_all_but_one_in_a_thousand_alone(site):
    log = "".join(
        line(f"host{number}.example", second)
        for number in range(2000)
        for second in range({0: 50, 1: 40, 2: 30}.get(number, 1 + number % 3))
    )
    found = replay(site, "[limit a]\nrate = 10/min", log)["limits"][0]
    assert (found["refused"], found["clients"], found["suggested_rate"]) == (90, 2000, "30/min")
    assert found["peak"] == {"median": 2, "p99": 3, "highest": 50}
    assert found["hit_most"][0] == {"client": "host0.example", "refused": 40}
    assert len(replay(site, "[limit a]\nrate = 30/min", log)["limits"][0]["hit_most"]) == 2


def test_remarks_and_limits_that_a_log_cannot_drive(site):
    replay(
        site,
        "[limit high]\nrate = 99/min\n[limit low]\nrate = 1/min\n"
        "[limit cpu]\nrate = 9/min\nunit = cpu-ms\n"
        "[limit login]\nrate = 1/min\nper = param:user\n[limit slots]\nconcurrent = 1",
        line() * 3,
    )
    sections = site.run("replay", site.folder / "a.log").stdout.split("\n\n")
    assert "never reached" in sections[1] and "more than 30%" in sections[2]
    assert [section.split(": ")[:2] for section in sections[3:]] == [
        [name, "not replayed"] for name in ("cpu", "login", "slots")
    ]


@pytest.mark.parametrize(
    "config, log, refused",
    [
        ("rate = 1kB/min", line(size=1500) + line(), 1),
        ("rate = 1/min\nrefund = 302", line(status=302) * 3 + line() * 2, 1),
        ("rate = 1/min", line(user="ann") + line(user="bo") + line(user="cy", status=401) * 2, 1),
        ("rate = 1/min\nban = 10min", line() * 2 + line(second=300) + line(second=601), 2),
    ],
)
def test_what_a_log_can_drive(site, config, log, refused):
    assert replay(site, "[limit a]\n" + config, log)["refused"] == refused


@pytest.mark.parametrize("snippet", ["apache-proxy-fcgi", "lighttpd", "nginx"])
def test_a_servers_own_log_replays_as_it_happened(site, snippet):
    site.configure('[limit a]\nmatch = header:User-Agent="*odd*"\nrate = 2/hour')
    server = Server(site, snippet)
    answers = [
        server.get(
            "/cgi-bin/probe.cgi?a=%22", headers={"User-Agent": 'an "odd" \\ one'}, client=client
        )
        for client in (2, 2, 3, 2, 3)
    ]
    site.stop_all()
    lines = site.run("replay", "--each", site.logs / "access.log").stdout.splitlines()
    assert [json.loads(each)["allowed"] for each in lines] == [
        status == 200 for status in statuses(answers)
    ]
    assert statuses(answers).count(429) == 1


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda log: gzip.compress(log[:70]) + gzip.compress(log[70:]),
        lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n"),
        lambda log: log.replace(b"\n", b"\r"),
        lambda log: log.replace(b"\n", b"  \n\n").rstrip(),
        lambda log: b"\0" * 5000 + log,
        lambda log: log.replace(b"15:00:01 +0000", b"16:30:01 +0130"),
    ],
)
def test_a_log_as_people_save_it(site, save):
    log = (line() + line(second=1) + line(second=61)).encode()
    assert replay(site, "[limit a]\nrate = 1/min", save(log)) == replay(
        site, "[limit a]\nrate = 1/min", log
    )


def test_logs_are_merged_by_time_and_bad_lines_named(site):
    site.configure("[limit a]\nrate = 1/min")
    later = site.write(
        "later.log", line(second=5) + "nonsense\n" + "x" * 200_000 + "\n" + line(second=70)
    )
    done = site.run("replay", "--each", later, "-", input=line())
    assert [
        (each["line"], each["allowed"]) for each in map(json.loads, done.stdout.splitlines())
    ] == [(1, True), (1, False), (4, True)]
    assert (
        "later.log:2: skipped" in done.stderr
        and "later.log:3: skipped: it is longer" in done.stderr
    )
    assert "2 of 5 lines" in done.stderr


@pytest.mark.parametrize(
    "content, cause",
    [
        (line().encode("utf-16"), "UTF-16"),
        (gzip.compress(line().encode() * 999)[:-20], "cut short"),
        (b'{"remote": "192.0.2.1"}\n', "Common or the Combined"),
    ],
    ids=["utf-16", "cut short", "json"],
)
def test_a_log_that_cannot_be_read(site, content, cause):
    (site.folder / "a.log").write_bytes(content)
    assert (
        cause
        in site.configure("[limit a]\nrate = 1/min")
        .run("replay", site.folder / "a.log", status=65)
        .stderr
    )


def test_a_progress_bar_at_a_terminal(site):
    log = site.configure("[limit a]\nrate = 1/min").write("a.log", line() * 70_000)
    assert site.run("replay", log).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        [site.program, "replay", log],
        env=site.env,
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        **UNPRIVILEGED,
    )
    assert until(lambda: b"replaying [###" in os.read(ours, 4096))
