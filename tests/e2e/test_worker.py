"""Starting, listening and stopping."""
import os
import signal
import socket
import stat
import struct

import pytest

from harness import fastcgi
from harness.site import Worker, address, in_parallel, statuses
from harness.system import SANITIZED, connect, free_port, kilobytes, until

LIMIT = "[limit a]\nrate = 1000/min"


def test_nobody_holds_up_another_client(site, serve):
    worker = serve(
        "[server]\nthreads = 12\n"
        "[limit slow]\nmatch = /queued\nalgorithm = leaky-bucket\nrate = 1/3s"
    )
    opening = fastcgi.opening(site.params())
    silent = [connect(worker.socket) for _ in range(300)]
    for number, connection in enumerate(silent):
        connection.sendall(opening[: number % len(opening)])
    slow = [worker.ask_later("/?gate=gate") for _ in range(8)]
    worker.ask("/queued")
    delayed = worker.ask_later("/queued")
    until(lambda: len(site.runs()) == 9 and site.json("status")["waiting"] == 1)

    assert worker.ask(ip=address(2)).status == 200
    assert not any(request.done() for request in slow)
    silent[20].sendall(opening[20:] + fastcgi.whole_body(b""))
    assert fastcgi.read_answer(silent[20]).status == 200
    site.open_gate("gate")
    assert statuses(request.result() for request in slow + [delayed]) == [200] * 9


def test_kept_connections_outnumber_the_threads(site, serve):
    worker = serve("[server]\nthreads = 2\n[limit a]\nrate = 30/min")

    def converse(_):
        with connect(worker.socket) as connection:
            for body in b"", b"x" * 20_000, b"", b"", b"y":
                connection.sendall(
                    fastcgi.opening(site.params(body=body), keep=True) + fastcgi.whole_body(body)
                )
                yield fastcgi.read_answer(connection).status

    results = sum(in_parallel(lambda number: list(converse(number)), 20), [])
    assert sorted(results) == [200] * 30 + [429] * 70


def test_sigterm_finishes_the_requests_in_hand(site, serve):
    worker = serve(LIMIT)
    idle = connect(worker.socket)
    requests = [worker.ask_later("/?gate=gate") for _ in range(5)]
    until(lambda: len(site.runs()) == 5)
    worker.process.terminate()
    site.open_gate("gate")
    assert [request.result().text for request in requests] == ["hello\n"] * 5
    assert worker.process.wait(10) == 0
    assert not worker.socket.exists() and idle.recv(1) == b""


@pytest.mark.parametrize("how", ["descriptor 0", "systemd"])
def test_an_inherited_socket(site, how):
    site.configure(LIMIT)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        start = (
            'exec "$0" >&- 2>&-'
            if how == "descriptor 0"
            else 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" 3<&0 </dev/null'
        )
        process = site.start("sh", "-c", start, site.program, stdin=listener)
        worker = Worker(site, process, listener.getsockname()[1])
        assert worker.ask().text == "hello\n"
        assert worker.stop() == 0


def test_its_own_socket(site, serve):
    worker = serve(LIMIT)
    assert stat.S_IMODE(worker.socket.stat().st_mode) == 0o660
    assert "in use" in site.run("serve", "--listen", worker.socket, status=69).stderr
    worker.stop(signal.SIGKILL)
    assert site.serve(worker.socket).ask().status == 200
    site.run("serve", "--listen", site.database, status=69)
    assert site.database.is_file()


def test_tcp_is_for_listed_peers(site):
    site.configure(LIMIT)
    assert site.serve(free_port()).ask().status == 200
    refused = site.run("serve", "--listen", "192.0.2.1:9000", status=69)
    assert "FCGI_WEB_SERVER_ADDRS" in refused.stderr
    picky = site.serve(free_port(), env={"FCGI_WEB_SERVER_ADDRS": "127.0.0.2, 127.0.0.3"})
    with connect(picky.socket) as stranger:
        assert stranger.recv(1) == b""
    with socket.create_connection(("127.0.0.1", picky.socket), 10, ("127.0.0.3", 0)) as listed:
        listed.sendall(fastcgi.opening(site.params()) + fastcgi.whole_body(b""))
        assert fastcgi.read_answer(listed).status == 200


def test_params_up_to_the_limit_pass_and_more_are_refused(site, serve):
    worker = serve(LIMIT)
    assert worker.ask(HTTP_A="a" * 60_000, HTTP_B="b" * 60_000).status == 200
    assert worker.ask(HTTP_A="a" * 140_000).status == 431


@pytest.mark.parametrize(
    "nonsense",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        fastcgi.opening({})[:16]
        + fastcgi.records(fastcgi.PARAMS, struct.pack(">II", 2**32 - 1, 2**32 - 1))
        + fastcgi.records(fastcgi.PARAMS),
    ],
    ids=["http", "lengths"],
)
def test_nonsense_is_hung_up_on(serve, nonsense):
    worker = serve(LIMIT)
    with connect(worker.socket) as connection:
        connection.sendall(nonsense)
        assert not fastcgi.read_answer(connection).ended
    assert worker.ask().status == 200


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
def test_a_worker_is_small(site, serve):
    worker = serve(LIMIT)
    worker.statuses(20)
    assert kilobytes(worker.process.pid, "VmRSS") < 8000
    requests = [worker.ask_later("/?gate=gate", ip=address(number)) for number in range(64)]
    until(lambda: len(site.runs()) == 84)
    assert kilobytes(worker.process.pid, "VmRSS") < 32000
    site.open_gate("gate")
    assert statuses(request.result() for request in requests) == [200] * 64


def test_the_store_is_not_readable_by_others(site, serve):
    serve(LIMIT).ask()
    assert {stat.S_IMODE(os.stat(path).st_mode) for path in site.state.iterdir()} == {0o600}
