"""Edits to the config, whole, broken and half-written."""
import time

from harness.servers import Server
from harness.system import until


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
