"""A FastCGI client, for tests that set params as no web server would let them."""
import dataclasses
import email.message
import email.parser
import json
import struct

from .system import connect

BEGIN, END, PARAMS, STDIN, STDOUT, STDERR, GET_VALUES = 1, 3, 4, 5, 6, 7, 9


@dataclasses.dataclass
class Answer:
    status: int
    headers: email.message.Message
    body: bytes
    log: str = ""
    ended: bool = True

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()

    @property
    def remaining(self):
        return int(self.headers["X-RateLimit-Remaining"])

    @property
    def env(self):
        return dict(line.split("=", 1) for line in self.text.splitlines() if "=" in line)


def parse_cgi(output, **rest):
    head, _, body = output.partition(b"\r\n\r\n")
    headers = email.parser.BytesHeaderParser().parsebytes(head)
    return Answer(int(headers.get("Status", "200" if head else "0")[:3]), headers, body, **rest)


def records(kind, content=b"", request=1):
    pieces = [content[at : at + 32768] for at in range(0, len(content), 32768)] or [b""]
    return b"".join(
        struct.pack(">BBHHxx", 1, kind, request, len(piece)) + piece for piece in pieces
    )


def pairs(params):
    def length(text):
        return bytes([len(text)]) if len(text) < 128 else struct.pack(">I", len(text) | 1 << 31)

    encoded = [
        (name.encode(), str(value).encode(errors="surrogateescape"))
        for name, values in params.items()
        if values is not None
        for value in (values if isinstance(values, list) else [values])
    ]
    return b"".join(length(name) + length(value) + name + value for name, value in encoded)


def opening(params, keep=False, role=1):
    return (
        records(BEGIN, struct.pack(">HB5x", role, keep))
        + records(PARAMS, pairs(params))
        + records(PARAMS)
    )


def whole_body(body):
    return (records(STDIN, body) if body else b"") + records(STDIN)


def read_record(stream):
    """Its type and content; the type is None at the end, or if it is no record."""
    try:
        head = stream.read(8)
    except ConnectionResetError:
        head = b""
    if len(head) < 8 or head[0] != 1:
        return None, b""
    _, kind, _, size, padding = struct.unpack(">BBHHBx", head)
    return kind, stream.read(size + padding)[:size]


def read_answer(connection):
    streams = {STDOUT: bytearray(), STDERR: bytearray()}
    with connection.makefile("rb") as stream:
        while (record := read_record(stream))[0] not in (None, END):
            streams[record[0]] += record[1]
    return parse_cgi(
        bytes(streams[STDOUT]), log=streams[STDERR].decode(errors="replace"), ended=record[0] == END
    )


def ask(address, params, body=b""):
    with connect(address) as connection:
        connection.sendall(opening(params) + whole_body(body))
        return read_answer(connection)
