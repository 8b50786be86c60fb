"""The worker's memory after very many addresses, sent straight to its socket."""

import collections
import itertools
import socket
import time
from urllib.parse import unquote

import servers
from harness import fastcgi
from lab import Failure, megabytes

from .browser import FIREFOX, HOST
from .crawlers import InventedUrls
from .sites import write_config

AT_MOST_MB = 32
IN_FLIGHT, APP_THREADS, URLS = 32, 4, 20_000
SCRIPT = "/cgi-bin/cgit.cgi"
# The app is a stand-in that answers this at once, or a million requests would take hours.
APP_ANSWER = b"Too many requests\n"
BEGIN = fastcgi.records(fastcgi.BEGIN, b"\0\1" + bytes(6))
END = fastcgi.records(fastcgi.PARAMS) + fastcgi.records(fastcgi.STDIN)


def params(url):
    path, _, query = url.partition("?")
    headers = (line.split(": ") for line in FIREFOX.splitlines())
    return fastcgi.records(fastcgi.PARAMS, fastcgi.pairs({
        "REQUEST_METHOD": "GET", "REQUEST_URI": url, "QUERY_STRING": query, "SCRIPT_NAME": SCRIPT,
        "PATH_INFO": unquote(path).removeprefix(SCRIPT), "FCGILIMIT_APP": "quick",
        "HTTP_HOST": HOST, "SERVER_NAME": HOST,
        **{f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers}}))


def requests(links, count):
    """Each address is in a /48 of its own. Half of the links have invented words."""
    inventor = InventedUrls(0, links, "memory")
    urls = [params(inventor.link() if number % 2 else inventor.chance.choice(links))
            for number in range(URLS)]
    for number, url in zip(range(count), itertools.cycle(urls)):
        address = f"2a00:{number >> 16:x}:{number & 0xffff:x}::1".encode()
        pair = bytes([len(b"REMOTE_ADDR"), len(address)]) + b"REMOTE_ADDR" + address
        yield BEGIN + url + fastcgi.records(fastcgi.PARAMS, pair) + END


def send(path, request):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(path)
    connection.sendall(request)
    return connection


def outcome(connection):
    with connection:
        answer = b"".join(iter(lambda: connection.recv(65536), b""))
    if APP_ANSWER in answer:
        return "reached the app"
    if b"Status: 429" in answer or b"Status: 503" in answer:
        return "were turned away"
    raise Failure(f"the worker answered {answer[:200]}")


def measure(lab, links, count):
    """A sentence with the figures."""
    app = servers.spawn(lab, lab.program("responder"), APP_THREADS)
    worker = servers.fcgilimit(
        lab, write_config(lab.new_folder("store"), f"[app quick]\nfastcgi = {app.socket}\n"))
    flight, outcomes, start = collections.deque(), collections.Counter(), time.monotonic()
    for request in requests(links, count):
        flight.append(send(str(worker.socket), request))
        if len(flight) == IN_FLIGHT:
            outcomes[outcome(flight.popleft())] += 1
    outcomes.update(map(outcome, flight))
    peak = megabytes(worker.pid, "VmHWM")
    return (f"After {count:,} addresses in {time.monotonic() - start:.0f} s ("
            + ", ".join(f"{number:,} {what}" for what, number in outcomes.items())
            + f"), the worker's peak resident memory is {peak:.1f} MB. "
            f"The target of {AT_MOST_MB} MB is {'met' if peak < AT_MOST_MB else 'MISSED'}")
