"""Whenever PHP, CGI.pm, Python or cgit sees a field, a limit on it applies."""
import collections
import http.server
import json
import os
import random
import subprocess
import threading

import pytest

from harness import fastcgi
from harness.apps import add_git_apps, browse, start_php
from harness.forms import Request, bend, odd_request, part, without_controls
from harness.site import FORM
from harness.system import SOURCE, need

READERS = SOURCE / "tests/e2e/readers"
# FIELDS_SEED and FIELDS_ROUNDS search further than a routine run has time for.
SEED = int(os.environ.get("FIELDS_SEED", 1))
ROUNDS = int(os.environ.get("FIELDS_ROUNDS", 2000))
LIMITS = """
[limit name]
match = ?password
rate = 999999/s
[limit value]
match = ?password=guess
rate = 999999/s
[limit costly]
match = ?p=diff
match = ?url=*/diff*
rate = 999999/s
[limit doubt]
match = ?no_such_field
rate = 999999/s
"""
END = "--A--\r\n"
KNOWN = [
    Request("", part("password/", "guess") + END, "multipart/form-data; boundary=A", "POST"),
    Request("", part("password", "guess") + END, 'multipart/form-data; boundary="A;B"', "POST"),
    Request("", part("password", "guess") + END, "multipart/mixed; boundary=A", "POST"),
    Request("", "password[]=guess", FORM, "POST"),
]


def as_bytes(text):
    return text.encode("latin-1")


def send(socket, params, body):
    params = {
        name: as_bytes(str(value)).decode(errors="surrogateescape")
        for name, value in params.items()
    }
    return fastcgi.ask(socket, params, as_bytes(body))


@pytest.fixture
def limits_on(site, serve):
    """The names of the limits that apply to a request. No app runs, and its error has them too."""
    worker = serve(LIMITS, app="")

    def ask(request):
        answer = send(worker.socket, {"REMOTE_ADDR": "192.0.2.1", **request.params()}, request.body)
        return set(answer.headers.get("RateLimit-Policy", "").split('"')[1::2])

    return ask


def start_reader(site, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    reader = site.start(*command, "password", **pipes)

    def read(request):
        env = {name: as_bytes(value).hex() for name, value in request.params().items()}
        line = json.dumps({"env": env, "body": as_bytes(request.body).hex()})
        print(line, file=reader.stdin, flush=True)
        return json.loads(reader.stdout.readline())

    return read


@pytest.fixture
def readers(site):
    need("/usr/share/perl5/CGI.pm"), need("/usr/lib/python3*/cgi.py")
    perl, python, php = (
        site.write(name, (READERS / name).read_text())
        for name in ("perl.pl", "python.py", "php.php")
    )
    socket = site.scratch / "php.sock"
    start_php(site, socket, settings=["display_errors=0", "display_startup_errors=0"])
    for_php = {"SCRIPT_FILENAME": php, "HTTP_X_WANTED": "password"}
    return {
        "CGI.pm": start_reader(site, need("perl"), perl),
        "Python": start_reader(site, "/usr/bin/python3", "-Wignore", python),
        "PHP": lambda request: send(socket, {**for_php, **request.params()}, request.body).json,
    }


def test_a_field_that_any_app_sees_is_limited(limits_on, readers):
    chance, seen = random.Random(SEED), collections.Counter()
    for request in KNOWN + [odd_request(chance, "password", "guess") for _ in range(ROUNDS)]:
        limits, seers = limits_on(request), []
        for app, read in readers.items():
            values = read(request).get("password", [])
            assert "name" in limits or not values, (app, request)
            assert "value" in limits or b"guess".hex() not in values, (app, request)
            seers += [app] * bool(values)
        assert seers or request not in KNOWN
        seen.update(
            seers + ["disputed"] * (0 < len(seers) < 3) + ["sure"] * ("doubt" not in limits)
        )
    assert min(seen.values()) > ROUNDS / 20 and len(seen) == 5, seen


def test_a_page_that_cgit_sees_is_limited(site, limits_on):
    add_git_apps(site)
    chance, diffs = random.Random(SEED), 0
    for _ in range(ROUNDS // 5):
        query = chance.choice(["url=repo/diff", "r=repo&p=diff", "a&b&r=repo&x=1&p=diff&c"])
        for _ in range(chance.choice([1, 1, 2])):
            query = without_controls(bend(chance, query))
        env = {b"QUERY_STRING": as_bytes(query), b"CGIT_CONFIG": bytes(site.folder / "cgitrc")}
        page = site.start("/usr/lib/cgit/cgit.cgi", env=env, stdout=subprocess.PIPE).communicate()[
            0
        ]
        if b"diffstat" in page:
            diffs += 1
            assert "costly" in limits_on(Request(query)), query
    assert diffs > ROUNDS / 100


@pytest.fixture
def recorder():
    """A web server that keeps the requests that it gets, and shows a page of forms."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode("latin-1")
            query = self.path.partition("?")[2]
            if self.path.startswith("/form"):
                requests.append(Request(query, body, self.headers["Content-Type"], self.command))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"" if self.path != "/" else (READERS / "forms.html").read_bytes())

        do_GET = do_POST = do_PUT = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/", requests
        server.shutdown()


def test_what_real_clients_send_raises_no_doubt(site, limits_on, recorder):
    url, requests = recorder
    upload = site.folder / "a file; it's 100% (é).bin"
    upload.write_bytes(random.Random(1).randbytes(50_000))
    browse(site, url)
    for options in [
        ["-d", "password=50%off&flag&a=b=c"],
        ["-G", "--data-urlencode", "password=a&b; é"],
        ["-F", "password=x", "-F", f'up=@"{upload}"'],
        ["-X", "PUT", "-F", "password=x", "-F", "empty="],
    ]:
        subprocess.run([need("curl"), "-sf", "--noproxy", "*", *options, url + "form"], check=True)
    perl = "LWP::UserAgent->new->post(shift, Content_Type => 'form-data', Content => "
    perl += "[password => 'x', up => [shift]])"
    need("/usr/share/perl5/LWP.pm"), need("/usr/lib/python3/dist-packages/requests")
    subprocess.run(["perl", "-MLWP", "-e", perl, url + "form", upload], check=True)
    python = "import requests, sys; requests.post(sys.argv[1], {'password': 'x'}, "
    python += "files={'up': open(sys.argv[2], 'rb')})"
    subprocess.run(["/usr/bin/python3", "-c", python, url + "form", upload], check=True, env={})
    assert len(requests) == 10
    for request in requests:
        assert limits_on(request) == {"name"}, request


@pytest.mark.parametrize(
    "library, kind, head",
    [
        (
            ".NET",
            'boundary="A"',
            "Content-Type: text/plain\r\nContent-Disposition: form-data; name=a",
        ),
        (
            ".NET, a file",
            'boundary="A"',
            "Content-Disposition: form-data; name=a; filename=b.txt; filename*=utf-8''b.txt",
        ),
        ("OkHttp", "boundary=A", 'Content-Disposition: form-data; name="a"\r\nContent-Length: 1'),
        (
            "HttpClient",
            "charset=UTF-8; boundary=A",
            'Content-Disposition: form-data; name="a"\r\nContent-Transfer-Encoding: 8bit',
        ),
        ("old IE", "boundary=A", 'Content-Disposition: form-data; name="a"; filename="C:\\b\\c"'),
    ],
)
def test_the_ways_of_other_libraries_raise_no_doubt(limits_on, library, kind, head):
    body = f"--A\r\n{head}\r\n\r\nx\r\n{END}"
    assert limits_on(Request("", body, f"multipart/form-data; {kind}", "POST")) == set(), library


@pytest.mark.parametrize("query", ["ls", "a&b=1", "p=x;a=tree", "a=1&&b=2&", "q=100%", "a[b][]=1"])
def test_an_ordinary_query_raises_no_doubt(limits_on, query):
    assert limits_on(Request(query)) == set()


def test_a_cookie_counts_as_php_reads_it(site, serve):
    worker = serve("[limit a]\nper = cookie:sid\nrate = 2/hour")
    cookies = ["sid=real", "sid=%72eal", 'sid="re%61l"', "sid=other"]
    assert [worker.ask(HTTP_COOKIE=cookie).status for cookie in cookies] == [200, 200, 429, 200]
    site.run("reset", "%72eal")
    assert worker.ask(HTTP_COOKIE="sid=real").status == 200
