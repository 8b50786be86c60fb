"""Edits to the config, whole, broken and half-written, and names that come and go."""
import re
import subprocess
import time

import pytest

from harness.apps import start_php
from harness.servers import Server
from harness.site import in_parallel, statuses
from harness.system import UNPRIVILEGED, free_port, need, until


def limit_of(answer):
    return answer.headers["X-RateLimit-Limit"]


def test_an_edit_reaches_every_worker_and_spares_requests_in_hand(site):
    site.write("exempt.txt", "")
    config = "[server]\nexempt = @exempt.txt\n[limit a]\nrate = {}/min"
    site.configure(config.format(1000))
    workers = [site.serve() for _ in range(3)]
    running = workers[0].ask_later("/?gate=gate")
    until(site.runs)
    site.configure(config.format(2000))
    until(lambda: [limit_of(worker.ask()) for worker in workers] == ["2000"] * 3, patience=4)
    site.open_gate("gate")
    assert limit_of(running.result()) == "1000"
    site.write("exempt.txt", "192.0.2.1")
    until(lambda: limit_of(workers[0].ask()) is None, patience=4)


def test_a_broken_edit_leaves_the_last_good_config_even_for_new_workers(site):
    site.write("exempt.txt", "198.51.100.1")
    site.configure("[server]\nexempt = @exempt.txt\n[limit a]\nrate = 1000/min")
    running = Server(site, "lighttpd")
    assert limit_of(running.get("/cgi-bin/probe.cgi")) == "1000"
    site.configure("[limit a]\nrate = 5/mim")
    (site.folder / "exempt.txt").unlink()
    until(lambda: running.get("/cgi-bin/probe.cgi") and "fcgilimit.ini:7: rate = 5/mim" in site.log)

    started_later = Server(site, "apache-fcgid")
    assert limit_of(started_later.get("/cgi-bin/probe.cgi")) == limit_of(site.plain()) == "1000"
    assert limit_of(site.plain(ip="198.51.100.1")) is None
    site.run("check", status=78)
    site.run("serve", "--listen", site.scratch / "new.sock", status=78)

    site.configure("[limit a]\nrate = 5000/min")
    for server in running, started_later:
        until(lambda: limit_of(server.get("/cgi-bin/probe.cgi")) == "5000")


def test_half_of_a_file_is_not_believed_while_it_is_being_written(site, serve):
    worker = serve("[limit a]\nrate = 1000/min")
    worker.ask()
    site.configure("")
    plain = site.background.submit(site.plain)
    with site.config.open("a") as config:
        deadline = time.monotonic() + 1.2
        while time.monotonic() < deadline:
            print("# still writing", file=config, flush=True)
            assert limit_of(worker.ask()) == "1000"
            time.sleep(0.02)
        print("[limit a]\nrate = 2000/min", file=config)
    assert limit_of(plain.result()) in ("1000", "2000")
    until(lambda: limit_of(worker.ask()) == "2000")


def test_the_store_can_move(site, serve):
    worker = serve("[limit a]\nrate = 1/hour")
    assert worker.statuses(2) == [200, 429]
    site.config.write_text(site.config.read_text().replace("state.db", "other.db"))
    until(lambda: worker.ask().status == 200)
    assert site.plain().status == 429


def test_an_edit_is_not_lost_to_a_passing_shortage_of_descriptors(site, serve):
    def allow_descriptors(count):
        command = [need("prlimit"), f"--pid={worker.process.pid}", f"--nofile={count}:"]
        subprocess.run(command, check=True, **UNPRIVILEGED)

    worker = serve("[limit a]\nrate = 1000/min")
    worker.ask()
    allow_descriptors(3)
    site.configure("[limit a]\nrate = 2000/min")
    time.sleep(1.2)
    allow_descriptors(1024)
    until(lambda: limit_of(worker.ask()) == "2000", patience=4)


@pytest.fixture
def named_app(site):
    """Starts a worker for PHP at "app.test". It knows only the names in the site's file `hosts`."""
    port = free_port()
    start_php(site, port)
    site.write("nsswitch.conf", "hosts: files\n")
    binds = [f"mount --bind {name} /etc/{name}" for name in ("hosts", "nsswitch.conf")]
    isolated = [need("unshare"), "-rm", "sh", "-c", " && ".join([*binds, 'exec "$@"']), "-"]

    def start(hosts):
        site.write("hosts", hosts)
        site.configure("[limit a]\nrate = 100000/min", app=f"fastcgi = app.test:{port}")
        return site.serve(through=isolated, env={"RESOLV_MULTI": "on"})

    return start


def ask_php(worker):
    return worker.ask(script="show.php")


def test_a_name_that_does_not_resolve_is_a_502_until_it_does(site, named_app):
    worker = named_app("")
    answer = ask_php(worker)
    assert answer.status == 502
    assert re.search(r"answered 502 for app\.test:\d+: cannot look up its name: \w", answer.log)
    site.write("hosts", "127.0.0.1 app.test")
    until(lambda: ask_php(worker).status == 200, patience=4)


def test_each_address_is_tried_and_a_name_that_moves_is_followed(site, named_app):
    worker = named_app("::1 app.test\n127.0.0.2 app.test")
    assert "cannot reach it: Connection refused" in ask_php(worker).log
    site.write("hosts", "::1 app.test\n127.0.0.2 app.test\n127.0.0.1 app.test\n127.0.0.3 app.test")
    until(lambda: ask_php(worker).status == 200, patience=4)
    assert set(statuses(in_parallel(lambda _: ask_php(worker), 20))) == {200}


def test_addresses_that_work_are_kept_even_through_a_reload(site, named_app):
    worker = named_app("127.0.0.1 app.test")
    assert ask_php(worker).status == 200
    site.write("hosts", "127.0.0.2 app.test")  # which another lookup would believe
    assert ask_php(worker).status == 200
    site.write("hosts", "")
    site.config.write_text(site.config.read_text().replace("100000", "200000"))
    until(lambda: limit_of(ask_php(worker)) == "200000", patience=4)
    assert ask_php(worker).status == 200
