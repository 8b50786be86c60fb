"""`concurrent`, and the queue. Each probe waits at a gate, so the order of events is known."""
import os
import signal

from harness import fastcgi
from harness.site import address, in_parallel, statuses
from harness.system import connect, until

ONE_SLOT = "[limit slots]\nper = all\nconcurrent = 1\nwait = 30s\n"


def hold_slot(site, worker, gate="gate", **params):
    before = len(site.runs())
    request = worker.ask_later(f"/?gate={gate}", **params)
    until(lambda: len(site.runs()) > before)
    return request


def join_queue(site, worker, name, **params):
    before = site.json("status")["waiting"]
    request = worker.ask_later(f"/?name={name}", **params)
    until(lambda: site.json("status")["waiting"] > before)
    return request


def names_run(site):
    return [name for _, name in site.runs() if name != "-"]


def test_the_cap_holds_across_processes(site):
    site.configure("[limit slots]\nper = all\nconcurrent = 3\nwait = 30s")
    workers = [site.serve() for _ in range(3)]
    requests = [workers[n % 3].ask_later("/?gate=gate", ip=address(n)) for n in range(12)]
    requests.append(site.background.submit(site.plain, "/?gate=gate"))
    until(lambda: site.totals("slots")["waiting"] == 10 and len(site.runs()) >= 3)
    assert len(site.runs()) == site.totals("slots")["running"] == 3
    site.open_gate("gate")
    assert statuses(request.result() for request in requests) == [200] * 13
    assert site.totals("slots")["delayed"] == 10


def test_slots_go_by_plan_and_then_by_arrival(site, serve):
    worker = serve(
        ONE_SLOT + "[plan a]\naddresses = 203.0.113.1\n[plan b]\naddresses = 203.0.113.2"
    )
    requests = [
        hold_slot(site, worker),
        join_queue(site, worker, "first", ip=address(1)),
        join_queue(site, worker, "second", ip=address(2)),
        join_queue(site, worker, "b", ip="203.0.113.2"),
        join_queue(site, worker, "a", ip="203.0.113.1"),
        join_queue(site, worker, "user", REMOTE_USER="ann", AUTH_TYPE="Basic"),
    ]
    site.open_gate("gate")
    assert statuses(request.result() for request in requests) == [200] * 6
    assert names_run(site) == ["user", "a", "b", "first", "second"]


def test_a_client_gets_half_at_most_and_the_least_served_goes_first(site, serve):
    worker = serve("[limit slots]\nper = all\nconcurrent = 3\nwait = 30s")
    hold_slot(site, worker)
    hold_slot(site, worker, gate="more")
    greedy = join_queue(site, worker, "greedy")
    hold_slot(site, worker, ip=address(1))
    modest = join_queue(site, worker, "modest", ip=address(2))
    site.open_gate("more")
    assert statuses([greedy.result(), modest.result()]) == [200, 200]
    assert names_run(site) == ["modest", "greedy"]


def test_a_full_queue_drops_its_lowest_and_gives_its_charge_back(site, serve):
    worker = serve(
        ONE_SLOT + "queue = 1\n[limit rate]\nrate = 5/min\n[plan a]\naddresses = 203.0.113.1"
    )
    hold_slot(site, worker)
    low = join_queue(site, worker, "low", ip=address(1))
    late = worker.ask(ip=address(2))
    assert (late.status, late.headers["Retry-After"]) == (429, "1")
    assert 'q=1;qu="concurrent-requests"' in late.headers["RateLimit-Policy"]
    high = worker.ask_later("/?name=high", ip="203.0.113.1")
    assert low.result().status == 429
    site.open_gate("gate")
    assert high.result().status == 200
    assert worker.ask(ip=address(1)).remaining == worker.ask(ip=address(2)).remaining == 4


def test_waiting_has_an_end(site, serve):
    worker = serve("[limit slots]\nconcurrent = 1\nwait = 100ms")
    hold_slot(site, worker)
    assert (worker.ask().status, worker.ask(ip=address(1)).status) == (429, 200)


def test_max_waiting_covers_delays_and_queues(site, serve):
    worker = serve(
        "[server]\nmax_waiting = 1\n" + ONE_SLOT + "match = /\nexcept = /leaky\n"
        "[limit leaky]\nmatch = /leaky\nalgorithm = leaky-bucket\nrate = 1/9s"
    )
    hold_slot(site, worker)
    join_queue(site, worker, "queued", ip=address(1))
    assert worker.ask(ip=address(2)).status == 429
    assert worker.statuses(2, "/leaky") == [200, 429]


def test_a_killed_workers_slot_comes_back(site):
    site.configure(ONE_SLOT)
    doomed, other = site.serve(), site.serve()
    hold_slot(site, doomed)
    waiting = join_queue(site, other, "next")
    doomed.stop(signal.SIGKILL)
    assert waiting.result(5).status == 200
    os.kill(int(site.runs()[0][0]), signal.SIGKILL)


def test_a_client_that_left_the_queue_is_not_served(site, serve):
    worker = serve(ONE_SLOT)
    hold_slot(site, worker)
    with connect(worker.socket) as connection:
        connection.sendall(fastcgi.opening(site.params("/?name=gone")) + fastcgi.whole_body(b""))
        until(lambda: site.json("status")["waiting"] == 1)
    site.open_gate("gate")
    assert worker.ask("/?name=here").status == 200
    assert names_run(site) == ["here"]


def test_requests_that_need_two_slots_never_deadlock(serve):
    worker = serve(
        "[limit a]\nmatch = ?a\nper = all\nconcurrent = 1\nqueue = 40\nwait = 30s\n"
        "[limit b]\nmatch = ?b\nper = all\nconcurrent = 1\nqueue = 40\nwait = 30s"
    )
    urls = ["/?a", "/?b", "/?a&b"]
    assert statuses(in_parallel(lambda n: worker.ask(urls[n % 3], ip=address(n)), 36)) == [200] * 36


def test_a_dry_run_makes_nobody_wait(site, serve):
    worker = serve(ONE_SLOT + "dry_run = yes")
    hold_slot(site, worker)
    assert worker.ask().status == 200
    assert site.totals("slots")["would_refuse"] == 1
