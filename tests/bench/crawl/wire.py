"""
Many HTTP clients in one thread, at little cost, since they share the cores with the site.

A client is a generator. It yields a number of seconds to pause, a process to wait for, or an Ask,
for which it is sent an Answer.
"""

import gzip
import heapq
import itertools
import os
import select
import socket
import subprocess
from dataclasses import dataclass
from functools import cached_property, partial
from time import monotonic

IP_BIND_ADDRESS_NO_PORT = 24


@dataclass(slots=True)
class Ask:
    address: str
    request: bytes
    deadline: float


class Answer:
    """Its status is 0 if it did not come to its end in time. The rest is parsed on demand."""

    def __init__(self, raw=b""):
        head, blank, self.rest = raw.partition(b"\r\n\r\n")
        self.head = head.decode("latin-1")
        self.status = int(head[9:12]) if blank and head.startswith(b"HTTP/1.") else 0

    def headers(self, name):
        start = name + ":"
        return [line[len(start):].strip() for line in self.head.split("\r\n")
                if line[:len(start)].lower() == start]

    def header(self, name):
        return ", ".join(self.headers(name))

    @cached_property
    def body(self):
        """Empty if it is broken."""
        try:
            body = unchunk(self.rest) if self.header("transfer-encoding") else self.rest
            return gzip.decompress(body) if self.header("content-encoding") == "gzip" else body
        except (ValueError, EOFError, gzip.BadGzipFile):
            return b""


def unchunk(raw):
    chunks, at = [], 0
    while True:
        end = raw.index(b"\r\n", at)
        if not (size := int(raw[at:end], 16)):
            return b"".join(chunks)
        chunks.append(raw[end + 2:end + 2 + size])
        at = end + size + 4


class Exchange:
    """One request, on a connection of its own."""

    def __init__(self, loop, client, ask):
        self.loop, self.client, self.unsent, self.parts = loop, client, ask.request, []
        self.socket = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self.socket.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        self.socket.bind((ask.address, 0))
        self.socket.connect_ex(("127.0.0.1", loop.port))
        loop.at(ask.deadline, self.give_up)
        loop.watch(self.socket.fileno(), select.EPOLLOUT, self.proceed)

    def proceed(self):
        try:
            if self.unsent:
                self.unsent = self.unsent[self.socket.send(self.unsent):]
                if not self.unsent:
                    self.loop.poll.modify(self.socket, select.EPOLLIN)
                return
            while part := self.socket.recv(65536):
                self.parts.append(part)
        except BlockingIOError:
            return
        except OSError:
            # A server that closes with a request unread resets the connection after its answer.
            pass
        self.finish(b"".join(self.parts))

    def give_up(self):
        if self.client:
            self.finish(b"")

    def finish(self, raw):
        client, self.client, self.parts = self.client, None, None
        self.loop.forget(self.socket.fileno())
        self.socket.close()
        self.loop.resume(client, Answer(raw))


class Loop:
    def __init__(self, port):
        self.port, self.poll = port, select.epoll()
        self.watched, self.timers, self.order = {}, [], itertools.count()
        self.clients = self.requests = 0

    def at(self, moment, action):
        heapq.heappush(self.timers, (moment, next(self.order), action))

    def watch(self, descriptor, events, action):
        self.watched[descriptor] = action
        self.poll.register(descriptor, events)

    def forget(self, descriptor):
        del self.watched[descriptor]
        self.poll.unregister(descriptor)

    def start(self, client, moment=0):
        self.clients += 1
        self.at(moment, partial(self.resume, client))

    def resume(self, client, answer=None):
        try:
            wish = client.send(answer)
        except StopIteration:
            self.clients -= 1
            return
        if isinstance(wish, Ask):
            self.requests += 1
            Exchange(self, client, wish)
        elif isinstance(wish, subprocess.Popen):
            descriptor = os.pidfd_open(wish.pid)
            self.watch(descriptor, select.EPOLLIN, partial(self.ended, client, descriptor))
        else:
            self.at(monotonic() + wish, partial(self.resume, client))

    def ended(self, client, descriptor):
        self.forget(descriptor)
        os.close(descriptor)
        self.resume(client)

    def run(self, is_over=lambda: False):
        while self.clients and not is_over():
            pause = min(self.timers[0][0] - monotonic(), 0.1) if self.timers else 0.1
            for descriptor, _ in self.poll.poll(max(pause, 0)):
                self.watched[descriptor]()
            now = monotonic()
            while self.timers and self.timers[0][0] <= now:
                heapq.heappop(self.timers)[2]()


def run_all(port, clients):
    loop = Loop(port)
    with loop.poll:
        for client in clients:
            loop.start(client)
        loop.run()
