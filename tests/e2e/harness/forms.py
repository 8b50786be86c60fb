"""Requests with fields: as real clients write them, and bent in every way that a seed finds."""
import dataclasses
import re

from .site import FORM

# Whatever some parser gives a meaning to.
SYNTAX = [
    *"& ; = + % . [ ] [] [x] / , : \" ' \\ - -- * ( <".split(),
    *[" ", "\t", "\r", "\n", "\r\n", "\r\n\r\n", "\r\n ", "\0", "\x85", "\xa0"],
    *"%00 %20 %3d %26 %5B%5D %70 %u0070 %2570".split(),
    *[
        "name=",
        "; name=x",
        '; name="x"',
        "; filename=x",
        '; filename="',
        "; boundary=B",
        "boundary",
    ],
]
TYPES = [
    None,
    "text/plain",
    "multipart/mixed; boundary=A",
    "multipart/form-data",
    'multipart/form-data; boundary="A;B"',
    "multipart/form-data, boundary=A",
    "MULTIPART/FORM-DATA; BOUNDARY=A",
    "multipart/related; boundary=A; start=x",
    "text/plain, " + FORM,
    FORM + ", text/plain",
    FORM + "x",
    FORM.upper(),
]


@dataclasses.dataclass(frozen=True)
class Request:
    """Its texts stand for bytes, as in Latin-1."""

    query: str = ""
    body: str = ""
    type: str = None
    method: str = "GET"
    agent: str = "a browser"

    def params(self):
        params = {"REQUEST_METHOD": self.method, "QUERY_STRING": self.query}
        params["HTTP_USER_AGENT"] = self.agent
        if self.body:
            params["CONTENT_LENGTH"] = str(len(self.body))
        if self.type:
            params["CONTENT_TYPE"] = self.type
        return params


def part(name, value, more=""):
    return f"--A\r\nContent-Disposition: form-data; name={name}{more}\r\n\r\n{value}\r\n"


def well_formed(chance, name, value):
    """A request that has the field, or has it where no app should see it."""
    pairs = chance.choice([f"{name}={value}", f"a=1&{name}={value}&b", f"a=1;{name}={value};b=2"])
    hidden = part(f'"{name}"', value)
    parts = chance.choice(
        [
            hidden,
            part('"a"', "1") + hidden,
            part(name, value),
            part('"a"', hidden[2:]),
            part('"a"', "1", '; filename="f"\r\nContent-Type: text/plain') + hidden,
            part('"a"', value, f'; filename="; name={name};"'),
            part('"a"', f"&{name}={value}&"),
        ]
    )
    multipart = Request("", parts + "--A--\r\n", "multipart/form-data; boundary=A", "POST")
    return chance.choice([Request(pairs), Request("", pairs, FORM, "POST"), multipart, multipart])


def bend(chance, text):
    """Inserts, replaces or removes something, mostly where two words or marks meet."""
    edges = [match.start() for match in re.finditer(r"\b|[^\w]|$", text)]
    at = chance.choice(edges) if chance.random() < 0.85 else chance.randrange(len(text) + 1)
    letter = text[at : at + 1]
    escaped = f"%{ord(letter):02x}" if letter else ""
    new = chance.choice([*chance.choices(SYNTAX, k=5), "", letter.upper()[:1], escaped])
    return text[:at] + (new if new < "\u0100" else "") + text[at + chance.choice([0, 0, 1]) :]


def without_controls(text):
    """What a web server would let into a header or a URL."""
    return re.sub("[\0\r\n]", "", text)


def odd_request(chance, name, value):
    request = well_formed(chance, name, value)
    for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 3])):
        text = {"body": bend(chance, request.body)}
        if not request.body:
            text = {"query": without_controls(bend(chance, request.query))}
        others = [
            {"type": without_controls(bend(chance, request.type or ""))},
            {"type": chance.choice(TYPES)},
            {"method": chance.choice(["PUT", "PATCH", "DELETE", "GET"])},
            {"agent": "Mozilla/2.0 (compatible; MSIE 3.01; Mac_PowerPC)"},
        ]
        change = text if chance.random() < 0.75 else chance.choice(others)
        request = dataclasses.replace(request, **change)
    return request
