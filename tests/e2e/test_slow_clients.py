"""Slow clients, streams, hung scripts and uploads keep nobody else out, and never fill the disk."""
import contextlib
import http.client
import os
import pathlib
import random
import resource
import signal
import socket
import time

import pytest

from harness import fastcgi
from harness.apps import start_php
from harness.fastcgi import STDIN, opening, read_answer, records, whole_body
from harness.servers import FASTCGI, PLAIN, Server
from harness.site import address, in_parallel
from harness.system import SANITIZED, SOURCE, connect, free_port, is_running, kilobytes, until
from test_outages import Disk

PROBE = "/cgi-bin/probe.cgi"
CROWD = 8
MB = 1_000_000
ONE_SLOT = "[limit slots]\nper = all\nconcurrent = 1\nwait = 20s\n"
LIMIT = "[limit a]\nrate = 9999/min\n"
each_server = pytest.mark.parametrize("snippet", FASTCGI + PLAIN)


def ship(site):
    """The shipped config, with only its paths changed."""
    shipped = (SOURCE / "etc/fcgilimit.ini").read_text()
    return site.configure(shipped.replace("/usr/lib/cgi-bin", "cgi-bin"), app="")


@pytest.fixture
def server(site, snippet):
    return Server(ship(site), snippet)


@pytest.fixture
def held(site):
    """Closes a connection before the site is stopped, which would wait for it."""
    with contextlib.ExitStack() as connections:
        yield connections.enter_context


@pytest.fixture
def crowd(server, held):
    """Two clients send the same text four times each, and read nothing."""

    def send(text):
        sockets = [
            held(socket.create_connection(("127.0.0.1", server.port), 30, (source, 0)))
            for source in ["127.0.0.2", "127.0.0.3"] * (CROWD // 2)
        ]
        for one in sockets:
            one.sendall(text.encode())
        return sockets

    return send


@pytest.fixture
def begin(site, held):
    """Starts a request to a worker. Without `rest`, it has no body."""

    def send(worker, url="/", rest=whole_body(b""), **params):
        connection = held(connect(worker.socket))
        connection.sendall(opening(site.params(url, **params)) + rest)
        return connection

    return send


def get(query):
    return f"GET {PROBE}?{query} HTTP/1.0\r\n\r\n"


def body_from(connection):
    with connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    assert head.split()[1] == b"200"
    return body


def assert_serves_a_visitor(server):
    assert [server.get(PROBE, client=9).text for _ in range(2)] == ["hello\n"] * 2
    totals = server.site.totals("workers")
    assert totals["waiting"] == totals["refused"] == 0


def spooled(worker):
    """The bytes that its files in the spool take on disk."""
    total = 0
    for link in pathlib.Path(f"/proc/{worker.process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            if "/fcgilimit-" in os.readlink(link) and os.readlink(link).endswith("(deleted)"):
                total += link.stat().st_blocks * 512
    return total


def have_ended(site, count):
    return len(site.runs()) == count and not any(is_running(pid) for pid, _ in site.runs())


def endless(site):
    site.write("cgi-bin/endless.cgi", "#!/bin/sh\necho\nexec yes", 0o755)
    return "endless.cgi"


@each_server
def test_slow_downloads(site, server, crowd):
    readers = crowd(get(f"do=send&size={8 * MB}"))
    until(lambda: have_ended(site, CROWD) and site.totals("workers")["running"] == 0, 40)
    assert_serves_a_visitor(server)
    assert all(body_from(reader) == b"x" * 8 * MB for reader in readers)


@each_server
def test_streams(site, server, crowd):
    for listener in (listeners := crowd(get("do=trickle"))):
        until(lambda: listener.recv(9999, socket.MSG_PEEK).endswith(b"first\n"))
    assert_serves_a_visitor(server)
    site.open_gate("more")
    assert [body_from(listener) for listener in listeners] == [b"first\nsecond\n"] * CROWD


@each_server
def test_hung_scripts_whose_clients_left(site, server, crowd):
    clients = crowd(get("gate=gate"))
    until(lambda: len(site.runs()) == CROWD)
    for client in clients:
        client.close()
    assert_serves_a_visitor(server)
    if server.family == "nginx":  # the others do not tell before the answer has begun
        until(lambda: site.totals("workers")["running"] == 0)


@each_server
def test_slow_uploads(site, server, crowd):
    head = f"POST {PROBE}?do=count HTTP/1.0\r\nContent-Length: 200000\r\n\r\n"
    senders = crowd(head + "x" * 100_000)
    assert_serves_a_visitor(server)
    assert len(site.runs()) == 2
    for sender in senders:
        sender.sendall(b"x" * 100_000)
    assert [body_from(sender) for sender in senders] == [b"200000"] * CROWD


@each_server
def test_a_chunked_upload_has_a_length(site, server):
    site.write("cgi-bin/sum.cgi", '#!/bin/sh\necho\nhead -c "$CONTENT_LENGTH" | wc -c', 0o755)
    for pieces in 1, 30:
        answer = server.get("/cgi-bin/sum.cgi", iter([b"x" * 10_000] * pieces))
        assert int(answer.text) == 10_000 * pieces


@each_server
def test_uploads_leave_room_on_the_stores_disk(site, snippet):
    Disk(ship(site))
    for path in site.program, site.plain_program:
        path.write_text(path.read_text().replace("\n", f"\nTMPDIR={site.state} ", 1))
    server = Server(site, snippet)
    site.run("ban", "127.0.0.3")

    def upload(client, size):
        return server.get(PROBE + "?do=count", b"x" * size, client=client).status

    assert in_parallel(lambda n: upload(1 + n, 16 * MB), 3) == [503, 503, 403]
    assert upload(4, MB) == 200
    assert_serves_a_visitor(server)
    until(lambda: "or its disk is too full" in site.log)
    assert "store" not in site.log


def test_uploads_of_no_stated_size_leave_room_too(site, begin):
    disk = Disk(site.configure(LIMIT))
    worker = site.serve(env={"TMPDIR": str(site.state)})
    body = records(STDIN, b"x" * 2 * MB)
    senders = [begin(worker, rest=body, ip=address(number)) for number in range(20)]
    disk.shell(f"head -c {16 * MB} /dev/zero >{site.state}/more")
    for sender in senders:
        sender.sendall(records(STDIN))
    assert {read_answer(sender).status for sender in senders} == {200, 503}


def test_the_limits_for_a_body_a_client_and_the_host(site, begin):
    site.configure("[server]\nspool = 8MB\n" + LIMIT)
    doomed, worker = site.serve(), site.serve()

    def status(size, client, **params):
        return worker.ask(body=b"x" * size, ip=address(client), **params).status

    assert [status(4 * MB, 1), status(4 * MB + 1, 1)] == [200, 413]
    assert status(4 * MB + 1, 1, CONTENT_LENGTH=None) == 413
    part = records(STDIN, b"x" * 3 * MB)
    begin(doomed, rest=part, ip=address(1))
    until(lambda: spooled(doomed) > 2.9 * MB)
    assert [status(3 * MB, 1), status(3 * MB, 2)] == [503, 200]
    begin(doomed, rest=part, ip=address(2))
    until(lambda: spooled(doomed) > 5.8 * MB)
    assert site.json("status")["spool_bytes"] > 5.8 * MB and "Spooled" in site.run("status").stdout
    assert [status(3 * MB, 3), status(60_000, 1)] == [503, 200]
    doomed.stop(signal.SIGKILL)
    assert status(4 * MB, 1) == 200


def test_what_is_small_or_refused_needs_no_disk(site):
    site.configure("[limit a]\nrate = 3/hour")
    worker = site.serve(env={"TMPDIR": "/nonexistent"})
    small, large = b"x" * 65_536, b"x" * MB
    assert worker.ask("/?do=echo", body=small).body == small
    assert worker.ask(body=large).status == 503 and "No such file" in site.log
    assert len(worker.ask(f"/?do=send&size={5 * MB}").body) == 5 * MB
    assert [worker.ask(body=body).status for body in (b"", large)] == [200, 429]


@pytest.mark.parametrize("spool", ["4GB", "64MB", "0"])
def test_an_answer_comes_whole_whatever_the_spool_and_the_pace(site, serve, begin, spool):
    worker, chance = serve(f"[server]\nspool = {spool}\n" + LIMIT), random.Random(1)
    (site.scratch / "noise").write_bytes(noise := chance.randbytes(6 * MB))
    site.write("cgi-bin/noise.cgi", "#!/bin/sh\necho\ncat $HOME/noise\necho last >&2", 0o755)
    body = b""
    with begin(worker, script="noise.cgi").makefile("rb") as stream:
        while (record := fastcgi.read_record(stream))[0] != fastcgi.END:
            body += record[1] * (record[0] == fastcgi.STDOUT)
            time.sleep(0.03 * (chance.random() < 0.1))
    assert body.partition(b"\r\n\r\n")[2] == noise


def test_a_slow_client_is_not_charged_for_its_slowness(site, serve, begin):
    worker = serve("[server]\nspool = 0\n[limit a]\nrate = 100000/day\nunit = time-ms\ncost = 1")
    started = time.monotonic()
    client = begin(worker, f"/?do=send&size={MB}", records(STDIN, b"x"))
    time.sleep(1)
    client.sendall(records(STDIN))
    assert client.recv(1, socket.MSG_PEEK)
    time.sleep(1.2)
    assert len(read_answer(client).body) == MB
    took = 1000 * (time.monotonic() - started)
    assert 100_000 - worker.ask().remaining < took - 1500


def test_slow_readers_of_an_endless_answer(site, serve, begin):
    worker = serve("[server]\nspool = 64MB\n" + ONE_SLOT)
    for number in range(2):
        assert begin(worker, script=endless(site), ip=address(number)).recv(1)
    assert worker.ask("/?do=count", body=b"x" * 5 * MB).text == str(5 * MB)
    assert MB < spooled(worker) < 2.1 * MB


def test_a_php_child_is_not_held_by_a_slow_client(site, begin):
    start_php(site, php := site.scratch / "php.sock", children=1)
    worker = site.configure(ONE_SLOT, app=f"fastcgi = {php}").serve()
    reader = begin(worker, f"/?do=send&size={5 * MB}", script="page.php")
    until(lambda: spooled(worker) > 4 * MB)
    chunked = {"script": "page.php", "CONTENT_LENGTH": None, "CONTENT_TYPE": "text/plain"}
    assert worker.ask("/?do=count", body=b"x" * MB, **chunked).text == str(MB)
    assert len(read_answer(reader).body) == 5 * MB
    until(lambda: spooled(worker) == 0)


def test_a_program_that_works_on_does_not_wait_for_its_client(site, serve, begin):
    worker = serve(ONE_SLOT)
    script = f"#!/bin/sh\necho\nhead -c {MB} /dev/zero\nexec >&-\nsleep 0.3\ntouch $HOME/done"
    site.write("cgi-bin/late.cgi", script, 0o755)
    reader = begin(worker, script="late.cgi")
    until((site.scratch / "done").exists)
    assert worker.ask().status == 200
    assert (answer := read_answer(reader)).ended and len(answer.body) == MB


def test_a_client_that_takes_nothing_is_cut_off_visibly(site, held):
    site.configure("[server]\nclient_timeout = 300ms\nspool = 64MB\n" + LIMIT)
    server = Server(site, "nginx")
    response = held(server.open(f"/cgi-bin/{endless(site)}"))
    until(lambda: "cut an answer short: the web server took nothing" in site.log)
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    until(lambda: spooled(server.worker) == 0)


@pytest.mark.parametrize(
    "limit, status",
    [("", 408), ("[limit b]\nmatch = ?password\nrate = 9/min", 408), ("[limit b]\nrate = 0", 403)],
    ids=["collected", "searched", "drained"],
)
def test_a_trickle_has_an_end(site, serve, begin, limit, status):
    worker = serve("[server]\nclient_timeout = 500ms\n" + LIMIT + limit)
    sender = begin(worker, rest=records(STDIN, b"x" * 50_000), body=b"x" * 60_000)
    answer = site.background.submit(read_answer, sender)
    with contextlib.suppress(OSError):
        until(lambda: sender.sendall(records(STDIN, b"x")) or answer.done())
    assert answer.result().status == status and not site.runs()


def test_an_upload_that_keeps_up_may_take_any_time(site, serve, begin):
    sender = begin(serve("[server]\nclient_timeout = 2s\n" + LIMIT), "/?do=count", b"")
    for _ in range(30):
        sender.sendall(records(STDIN, b"x" * 500))
        time.sleep(0.1)
    sender.sendall(records(STDIN))
    assert read_answer(sender).text == "15000"


@pytest.mark.parametrize("kind", ["uploads", "downloads"])
def test_slow_clients_cannot_use_up_the_threads(site, serve, begin, kind):
    worker = serve("[server]\nthreads = 8\n" + LIMIT)
    url, rest = (f"/?do=send&size={MB}", whole_body(b"")) if kind == "downloads" else ("/", b"")
    clients = [begin(worker, url, rest, ip=address(1 if n == 2 else 3)) for n in range(10)]
    modest = clients[2]
    assert worker.ask(ip=address(2)).status == 200
    if kind == "uploads":
        modest.sendall(records(STDIN))
    assert (answer := read_answer(modest)).ended and answer.status == 200


@pytest.mark.parametrize("over", ["unix", "tcp"])
def test_a_client_that_has_left_loses_its_place_and_its_slot(site, begin, over):
    worker = site.configure(ONE_SLOT).serve(free_port() if over == "tcp" else None)
    running = begin(worker, "/?gate=gate&do=save")
    until(site.runs)
    waiting = begin(worker, "/?name=gone")
    until(lambda: site.json("status")["waiting"] == 1)
    waiting.close()
    until(lambda: site.json("status")["waiting"] == 0)
    running.close()
    assert worker.ask("/?name=here").status == 200
    assert [name for _, name in site.runs()] == ["-", "here"]
    site.open_gate("gate")
    until((site.scratch / "saved").exists)


def test_a_php_request_whose_client_has_left_loses_its_slot(site, begin):
    start_php(site, php := site.scratch / "php.sock")
    worker = site.configure(ONE_SLOT, app=f"fastcgi = {php}").serve()
    with begin(worker, "/?do=trickle", script="page.php") as client:
        assert client.recv(9999)
    assert worker.ask(script="page.php").status == 200


def test_leaving_is_no_way_around_the_cap(site, serve, begin):
    worker = serve(ONE_SLOT)
    client = begin(worker, "/?do=spin&seconds=1.5")
    until(site.runs)
    client.close()
    assert worker.ask().status == 200 and not is_running(site.runs()[0][0])


def test_a_server_that_only_stops_sending_has_not_left(site, begin):
    worker = site.configure(ONE_SLOT).serve(free_port())
    clients = [begin(worker, "/?do=nap&seconds=0.4") for _ in range(2)]
    for client in clients:
        client.shutdown(socket.SHUT_WR)
    for client in clients:
        with client.makefile("rb") as stream:
            assert b"Content-Type" in stream.read()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_a_thousand_waiters_take_little_memory(site, serve, begin):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2000), hard))
    worker = serve(LIMIT + ONE_SLOT + "queue = 1000")
    begin(worker, "/?gate=gate")
    until(site.runs)
    as_nginx_sends = {f"HTTP_X_HEADER_{number}": "x" * 20 for number in range(25)}
    for number in range(1000):
        begin(worker, ip=address(number), **as_nginx_sends)
    until(lambda: site.json("status")["waiting"] == 1000)
    assert kilobytes(worker.process.pid, "VmHWM") < 31_000
