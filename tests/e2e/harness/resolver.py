"""A stub DNS server on loopback, and a way to run programs that can reach no other.

    with Resolver(site) as resolver:
        resolver.add("192.0.2.1", "crawl-1.googlebot.com")
        worker = site.serve(through=resolver.through)

The C library only asks port 53, so the server and those programs get a network of their own, which
Unix sockets still reach. Where they need the machine's, as to see a FastCGI app's backlog, root can
pass own_network=False.
"""
import ipaddress
import os
import shlex
import socket
import struct
import sys
import threading

from .system import need

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

A, PTR, AAAA = 1, 12, 28
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3
HEADER_SIZE = 12

SET_UP = """
mount --bind resolver/resolv.conf /etc/resolv.conf
mount --bind resolver/nsswitch.conf /etc/nsswitch.conf
test ! -d /var/run/nscd || mount -t tmpfs none /var/run/nscd
exec "$@"
"""
# It keeps the namespaces alive until its input ends, and hands out a socket from inside them.
KEEPER = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
parent, server = socket.socket(fileno=0), socket.socket(type=socket.SOCK_DGRAM)
if sys.argv[1:]:
    fcntl.ioctl(server, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    server.bind((sys.argv[1], 53))
socket.send_fds(parent, [b"."], [server.fileno()])
parent.recv(1)
"""


def _encode(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def _question(packet):
    """Its name, its type, and where it ends."""
    labels, at = [], HEADER_SIZE
    while size := packet[at]:
        labels.append(packet[at + 1 : at + 1 + size].decode().lower())
        at += 1 + size
    return ".".join(labels), int.from_bytes(packet[at + 1 : at + 3], "big"), at + 5


class Resolver:
    """`queries` lists the names asked for. Set `fails` or `holds` to a test of a name."""

    def __init__(self, site, own_network=True):
        self.site, self.records, self.queries = site, {}, []
        self.fails = self.holds = lambda name: False
        self._held, self._lock, self._is_closed = [], threading.Lock(), False
        address = "127.53.%d.%d" % (os.urandom(1)[0], os.urandom(1)[0] % 254 + 1)
        site.write("resolver/resolv.conf", f"nameserver {address}\noptions timeout:30 attempts:1\n")
        site.write("resolver/nsswitch.conf", "passwd: files\ngroup: files\nhosts: dns\n")
        spaces = ["--mount", "--net"] if own_network else ["--mount"]
        self._line, theirs = socket.socketpair()
        with theirs:
            keeper = site.start(
                *[need("unshare"), "-r", *spaces, "sh", "-ec", SET_UP, "sh"],
                *[sys.executable, "-ISc", KEEPER, *[address] * own_network],
                stdin=theirs,
            )
        handed = socket.recv_fds(self._line, 1, 1)[1]
        assert handed, site.log
        self._socket = socket.socket(fileno=handed[0])
        if not own_network:
            self._socket.bind((address, 53))
        enter = ["--target", str(keeper.pid), "--user", "--preserve-credentials", *spaces]
        self.through = [need("nsenter"), *enter, f"--wd={site.folder}"]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def add(self, address, name, forward=True):
        """The address has that name. With `forward`, the name has that address too."""
        address = ipaddress.ip_address(address)
        self.records[address.reverse_pointer] = [(PTR, _encode(name))]
        if forward:
            self.add_forward(name, address)

    def add_forward(self, name, address):
        packed = ipaddress.ip_address(address).packed
        self.records.setdefault(name.lower(), []).append((A if len(packed) == 4 else AAAA, packed))

    def lookups(self, address=None):
        """How often the name of this address, or of any, was asked for."""
        end = ipaddress.ip_address(address).reverse_pointer if address else ".arpa"
        return sum(name == end if address else name.endswith(end) for name in self.queries)

    def release(self):
        """Answers what was held, and holds no more."""
        with self._lock:
            self.holds = lambda name: False
            while self._held:
                self._answer(*self._held.pop())

    def confine(self):
        """From now on the site's fcgilimit and fcgilimit.cgi ask this server, whoever runs them."""
        for attribute in ("program", "plain_program"):
            program = getattr(self.site, attribute)
            command = shlex.join([*self.through, str(program)])
            script = f'#!/bin/sh\nexec {command} "$@"\n'
            path = self.site.write(f"resolver/{os.path.basename(program)}", script, 0o755)
            setattr(self.site, attribute, str(path))
        return self

    def _answer(self, packet, peer):
        name, wanted, end = _question(packet)
        code = NO_ERROR if name in self.records else NO_SUCH_NAME
        records = [data for kind, data in self.records.get(name, []) if kind == wanted]
        if self.fails(name):
            code, records = SERVER_FAILURE, []
        header = packet[:2] + struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
        answers = b"".join(
            struct.pack("!3HIH", 0xC000 | HEADER_SIZE, wanted, 1, 60, len(data)) + data
            for data in records
        )
        self._socket.sendto(header + packet[HEADER_SIZE:end] + answers, peer)

    def _serve(self):
        while (received := self._socket.recvfrom(512))[0] and not self._is_closed:
            name = _question(received[0])[0]
            with self._lock:
                self.queries.append(name)
                if self.holds(name):
                    self._held.append(received)
                else:
                    self._answer(*received)

    def close(self):
        self._is_closed = True
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()
        self._line.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
