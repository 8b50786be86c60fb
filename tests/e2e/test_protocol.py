"""The answers that the FastCGI specification asks for, to what web servers seldom send."""
import struct

import pytest

from harness import fastcgi
from harness.fastcgi import BEGIN, END, GET_VALUES, PARAMS, STDIN, opening, records, whole_body
from harness.system import connect, free_port, is_running, until

ABORT, GET_VALUES_RESULT, UNKNOWN_TYPE = 2, 10, 11
COMPLETE, CANT_MPX_CONN, UNKNOWN_ROLE = 0, 1, 3
SECOND_BEGIN = records(BEGIN, struct.pack(">HB5x", 1, 1), request=2)


@pytest.fixture(params=["unix", "tcp"])
def connection(request, site):
    site.configure("[limit a]\nrate = 1000/min")
    worker = site.serve(free_port() if request.param == "tcp" else None)
    with connect(worker.socket) as connection:
        yield connection


def receive(connection, size):
    data = b""
    while len(data) < size:
        data += (piece := connection.recv(size - len(data)))
        assert piece, "the connection was closed"
    return data


def next_record(connection):
    _, kind, request, size, padding = struct.unpack(">BBHHBx", receive(connection, 8))
    return kind, request, receive(connection, size + padding)[:size]


def next_end(connection):
    """The request that is ended next, and its protocol status."""
    while (record := next_record(connection))[0] != END:
        pass
    return record[1], record[2][4]


def assert_serves(site, connection):
    connection.sendall(opening(site.params()) + whole_body(b""))
    assert fastcgi.read_answer(connection).text == "hello\n"


def test_management_records(site, connection):
    for names, answer in [({"FCGI_MPXS_CONNS": ""}, {"FCGI_MPXS_CONNS": "0"}), ({"OTHER": ""}, {})]:
        connection.sendall(records(GET_VALUES, fastcgi.pairs(names), 0))
        assert next_record(connection) == (GET_VALUES_RESULT, 0, fastcgi.pairs(answer))
    connection.sendall(records(77, b"anything", 0))
    assert next_record(connection) == (UNKNOWN_TYPE, 0, bytes([77]) + bytes(7))
    assert_serves(site, connection)


@pytest.mark.parametrize("role", [3, 7])
def test_an_unknown_role(site, connection, role):
    connection.sendall(opening(site.params(), keep=True, role=role) + whole_body(b"x"))
    assert next_end(connection) == (1, UNKNOWN_ROLE)
    connection.sendall(opening(site.params(), role=role) + whole_body(b""))
    assert next_end(connection) == (1, UNKNOWN_ROLE)
    assert connection.recv(1) == b"" and not site.runs()


@pytest.mark.parametrize("place", ["in the params", "in the body", "at the end", "while it runs"])
def test_a_second_begin(site, connection, place):
    start = opening(site.params("/?gate=gate", body=b"ab"))
    pieces = [start[:16], start[16:] + records(STDIN, b"a"), whole_body(b"b")]
    if place == "while it runs":
        connection.sendall(b"".join(pieces))
        until(site.runs)
        connection.sendall(SECOND_BEGIN + records(PARAMS, request=2))
    else:
        pieces.insert(["in the params", "in the body", "at the end"].index(place) + 1, SECOND_BEGIN)
        connection.sendall(b"".join(pieces))
    assert next_end(connection) == (2, CANT_MPX_CONN)
    site.open_gate("gate")
    assert fastcgi.read_answer(connection).text == "hello\n"


def test_an_abort_among_the_params(site, connection):
    connection.sendall(opening(site.params(), keep=True)[:-8] + records(ABORT))
    assert next_end(connection) == (1, COMPLETE)
    connection.sendall(records(PARAMS) + records(ABORT))  # of a request that is over
    assert_serves(site, connection)
    assert len(site.runs()) == 1


@pytest.mark.parametrize("url", ["/?gate=gate", "/?do=trickle"])
def test_an_abort_ends_the_app(site, connection, url):
    connection.sendall(opening(site.params(url, body=b"ab")) + whole_body(b"ab"))
    until(site.runs)
    connection.sendall(records(ABORT))
    assert next_end(connection) == (1, COMPLETE)
    assert not is_running(site.runs()[0][0])


def test_an_abort_in_the_body_starts_no_app(site, connection):
    connection.sendall(opening(site.params(body=b"ab")) + records(STDIN, b"a") + records(ABORT))
    assert next_end(connection) == (1, COMPLETE)
    assert not site.runs()
