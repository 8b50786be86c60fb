"""The shipped config refuses no honest burst, and `concurrent = auto` keeps to the machine."""
import collections
import os
import time

import pytest

from harness.apps import start_php
from harness.servers import FASTCGI, Server
from harness.site import address, in_parallel, statuses, with_free_memory
from harness.system import SOURCE, free_port, need, until

SHIPPED = (SOURCE / "etc/fcgilimit.ini").read_text().replace("/usr/lib/cgi-bin", "cgi-bin")
AUTO = "[limit workers]\nper = all\nconcurrent = auto\n"
ONE_CORE = [need("taskset"), "-c", min(os.sched_getaffinity(0))]
each_server = pytest.mark.parametrize("snippet", FASTCGI)


def shipped(site, snippet):
    site.write("cgi-bin/image.cgi", "#!/bin/sh\nsleep $QUERY_STRING\necho; echo image", 0o755)
    return Server(site.configure(SHIPPED, app=""), snippet)


def served(server, count, at_once, seconds):
    answers = in_parallel(lambda _: server.get(f"/cgi-bin/image.cgi?{seconds}"), count, at_once)
    return [answer.text for answer in answers].count("image\n")


@each_server
def test_images_and_an_office_behind_one_address_are_all_served(site, snippet):
    server = shipped(site, snippet)
    # mod_fcgid pauses for a second before it starts each further process.
    widest = 10 if snippet == "apache-fcgid" else 100
    assert served(server, 100, widest, 0.2) == 100
    assert served(server, min(60, widest), widest, 1) == min(60, widest)
    assert served(server, 300, 6, 0) == 300
    assert served(server, 400, widest, 0) == 400


def test_a_single_client_that_floods_is_limited_and_others_are_not(site):
    worker = site.configure(SHIPPED, app="").serve()
    started = time.monotonic()
    seen = worker.statuses(2000, FCGILIMIT_MODE="auth")
    assert 1000 <= seen.count(200) <= 1001 + 10 * (time.monotonic() - started)
    assert worker.ask(ip=address(1)).status == 200


def test_busy_programs_get_two_slots_a_core_and_a_newcomer_gets_past_a_flooder(site):
    site.write("cgi-bin/busy.cgi", "#!/bin/sh\nuntil [ -e ~/gate ]; do :; done; echo", 0o755)
    worker = site.configure(AUTO + "wait = 1min").serve(through=ONE_CORE)
    busy = [worker.ask_later(script="busy.cgi") for _ in range(12)]
    until(lambda: site.totals("workers")["waiting"] >= 8)
    assert worker.ask(ip=address(1)).status == 200
    assert site.totals("workers")["waiting"] >= 8
    assert "bound by 1 core" in site.run("status").stdout
    site.open_gate("gate")
    assert statuses(request.result() for request in busy) == [200] * 12


def test_sleepers_keep_nobody_out_even_with_no_idle_core(site):
    for _ in range(3):
        site.start(need("nice"), "-n19", "sh", "-c", "until [ -e ~/gate ]; do :; done")
    site.write("cgi-bin/sleeper.cgi", "#!/bin/sh\necho >>~/runs; cat ~/fifo; echo", 0o755)
    os.mkfifo(site.scratch / "fifo", 0o644)
    fifo = os.open(site.scratch / "fifo", os.O_RDWR)
    worker = site.configure(AUTO + "wait = 1min").serve(through=ONE_CORE)
    sleepers = [worker.ask_later(ip=address(n), script="sleeper.cgi") for n in range(8)]
    until(lambda: len(site.runs()) == 8, patience=30)
    assert worker.ask().status == 200
    assert site.totals("workers")["concurrent"] >= 8
    os.close(fifo)
    assert statuses(request.result() for request in sleepers) == [200] * 8


def test_a_hungry_program_runs_only_as_often_as_it_fits(site):
    site.write(
        "cgi-bin/hungry.cgi",
        """#!/usr/bin/perl
        vec($big, 99_999_999, 8) = 1;
        select $x, $x, $x, 0.01 until $ENV{QUERY_STRING} || -e "../scratch/gate";
        print "\\n";""",
        0o755,
    )
    worker = site.configure(AUTO + "wait = 1min").serve(through=with_free_memory(site, 300))
    assert worker.ask("/?once", script="hungry.cgi").status == 200
    hungry = [worker.ask_later(ip=address(n), script="hungry.cgi") for n in range(6)]
    until(lambda: site.totals("workers")["waiting"] == 4)
    assert [site.totals("workers")[key] for key in ("concurrent", "bound_by")] == [2, "memory"]
    assert worker.ask().status == 200
    assert site.totals("workers")["running"] == 2
    site.open_gate("gate")
    assert statuses(request.result() for request in hungry) == [200] * 6


def test_one_hungry_kind_of_url_does_not_hold_back_the_programs_others(site):
    site.write(
        "cgi-bin/mixed.cgi",
        """#!/usr/bin/perl
        vec($big, 99_999_999, 8) = 1 if $ENV{QUERY_STRING} eq "big";
        select $x, $x, $x, 0.01 while $ENV{HTTP_HOLD} && !-e "../scratch/gate";
        print "\\n";""",
        0o755,
    )
    worker = site.configure(AUTO).serve(through=with_free_memory(site, 300))
    for url in "/?big", "/?small", "/?big", "/?small":
        assert worker.ask(url, script="mixed.cgi").status == 200

    def hold(url, clients):
        return [worker.ask_later(url, address(n), script="mixed.cgi", HTTP_HOLD=1) for n in clients]

    held = hold("/?big", range(3))
    until(lambda: site.totals("workers")["waiting"] == 1)
    held += hold("/?small", range(10, 14))
    until(lambda: site.totals("workers")["running"] == 6)
    assert site.totals("workers")["bound_by"] == "memory"
    site.open_gate("gate")
    assert statuses(request.result() for request in held) == [200] * 7


@pytest.mark.parametrize("transport", ["unix", "tcp"])
def test_a_fastcgi_app_gets_what_its_pool_takes_and_the_rest_wait_fairly(site, transport):
    listen = site.scratch / "php.sock" if transport == "unix" else free_port()
    start_php(site, listen, children=7)
    page = site.write(
        "www/page.php",
        f"""<?php file_put_contents('{site.scratch}/runs', "php\\n", FILE_APPEND);
        while (!file_exists('{site.scratch}/gate')) usleep(10000);""",
    )
    app = f"fastcgi = {listen if transport == 'unix' else f'127.0.0.1:{listen}'}"
    worker = site.configure(AUTO + "wait = 1min", app=app).serve(through=ONE_CORE)
    pages = [worker.ask_later(ip=address(n), SCRIPT_FILENAME=page) for n in range(20)]
    expected = {"running": 7 + 2, "waiting": 11, "concurrent": 9, "bound_by": "app-pool"}
    until(lambda: len(site.runs()) == 7 and expected.items() <= site.totals("workers").items())
    site.open_gate("gate")
    assert statuses(request.result() for request in pages) == [200] * 20


def test_slow_waiters_leave_apache_workers_for_static_files(site):
    site.configure("[limit a]\nper = all\nconcurrent = 1\nqueue = 999\nwait = 1min")
    server = Server(site, "apache-proxy-fcgi", extra="MaxRequestWorkers 150\nStartServers 6")
    site.write("www/static.txt", "static")
    asked = site.background.submit(
        in_parallel, lambda _: server.get("/cgi-bin/probe.cgi?gate=gate").status, 200, 200
    )
    until(lambda: site.totals("a")["refused"] >= 200 - 101)
    assert site.totals("a")["waiting"] <= 100 and server.get("/static.txt").text == "static"
    site.open_gate("gate")
    seen = collections.Counter(asked.result())
    assert set(seen) == {200, 429} and seen[200] >= 100, "as many as a browser asks for at once"


def test_auto_needs_per_all(site):
    site.configure("[limit a]\nconcurrent = auto")
    assert "needs per = all" in site.run("check", status=78).stderr
