"""fcgilimit-fetch: each retry rule against a scripted server, and pacing against the real one."""
import email.utils
import http.server
import subprocess
import threading
import time

import pytest

from harness.servers import Server
from harness.system import BUILD, PATH, need

HANG, BREAK_OFF = "hang", "break off"
QUICK = ["--backoff", "5ms", "--retries", "3"]


def fetch(*arguments, status=0, **options):
    done = subprocess.run(
        [need(str(BUILD / "fcgilimit-fetch")), *map(str, arguments)],
        env={"PATH": PATH},
        capture_output=True,
        text=True,
        timeout=60,
        **options,
    )
    assert done.returncode == status, done.stderr
    return done


class Scripted(http.server.ThreadingHTTPServer):
    """Gives its answers in turn, and then 200s. An answer is a status, or one with headers."""

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), Actor)
        self.answers, self.seen, self.closing = list(answers), [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def pauses(self):
        return [later.at - earlier.at for earlier, later in zip(self.seen, self.seen[1:])]


class Actor(http.server.BaseHTTPRequestHandler):
    def act(self):
        self.at, self.body = time.monotonic(), self.rfile.read(
            int(self.headers.get("Content-Length", 0))
        )
        self.server.seen.append(self)
        answer = self.server.answers.pop(0) if self.server.answers else 200
        if answer == HANG:
            self.server.closing.wait(30)
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response_only(200 if answer == BREAK_OFF else status)
        body = f"answer {len(self.server.seen)}\n".encode()
        for name, value in {"Content-Length": len(body) + (answer == BREAK_OFF), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = act


@pytest.fixture
def scripted():
    servers = []
    yield lambda *answers: servers.append(Scripted(answers)) or servers[-1]
    for server in servers:
        server.closing.set()
        server.shutdown()
        server.server_close()


LAST_YEAR = time.time() - 365 * 86400


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "1"},
        {
            "Date": email.utils.formatdate(LAST_YEAR, usegmt=True),
            "Retry-After": email.utils.formatdate(LAST_YEAR + 1, usegmt=True),
        },
    ],
    ids=["seconds", "date"],
)
def test_it_waits_at_least_retry_after_and_writes_only_the_final_body(scripted, headers):
    server = scripted((429, headers))
    assert fetch(*QUICK, "-d", "a=1", "-d", "b=2", server.url).stdout == "answer 2\n"
    assert server.pauses()[0] >= 1
    assert [(seen.command, seen.body) for seen in server.seen] == [("POST", b"a=1&b=2")] * 2


def test_backoff_doubles_up_to_a_cap_with_full_jitter_and_has_an_end(scripted):
    server = scripted(*[429] * 99)
    done = fetch(
        "-v", "--backoff", "4ms", "--max-backoff", "32ms", "--retries", 40, server.url, status=75
    )
    assert (len(server.seen), done.stdout) == (41, "") and "gave up" in done.stderr
    waits = [
        int(after.split()[1]) if after.startswith(" waiting") else 0
        for after in (
            part.split(server.url + ":")[1] for part in done.stderr.split("status 429\n")[1:]
        )
    ][:40]
    assert all(wait <= min(4 << number, 32) for number, wait in enumerate(waits))
    assert min(waits[3:]) < 16 < max(waits[3:])


@pytest.mark.parametrize("fault", [500, 503, HANG, BREAK_OFF])
@pytest.mark.parametrize(
    "options, is_retried",
    [
        ([], True),
        (["-X", "PUT", "-d", "a"], True),
        (["-d", "a"], False),
        (["-X", "PATCH"], False),
        (["-d", "a", "-H", "Idempotency-Key: 1"], True),
    ],
)
def test_faults_are_retried_only_where_that_is_safe(scripted, fault, options, is_retried):
    server = scripted(fault)
    timeout = "500ms" if fault == HANG else "30s"
    done = fetch(*QUICK, "--timeout", timeout, *options, server.url, status=0 if is_retried else 69)
    assert (len(server.seen), done.stdout) == ((2, "answer 2\n") if is_retried else (1, ""))


def test_a_failure_spoils_no_file_and_stops_no_other_url(scripted, tmp_path):
    server = scripted(404)
    (tmp_path / "first").write_text("old")
    done = fetch(
        "-o", "first", "-o", "second", server.url, server.url, server.url, status=69, cwd=tmp_path
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "first": "old",
        "second": "answer 2\n",
    }
    assert done.stdout == "answer 3\n" and "status 404" in done.stderr


def test_a_wait_that_is_too_long_fails_at_once(scripted):
    assert "--max-wait" in fetch(scripted((429, {"Retry-After": "9" * 30})).url, status=75).stderr


def test_nonsense_in_headers_counts_as_not_said(scripted):
    nonsense = {
        "Retry-After": "soon",
        "RateLimit": '";;,a=,"x";a=-1',
        "X-RateLimit-Remaining": "1e9",
    }
    assert fetch(*QUICK, scripted((429, nonsense)).url).stdout == "answer 2\n"


@pytest.mark.parametrize(
    "headers",
    [
        {"RateLimit": '"a";a=0;w=1'},
        {"RateLimit": '"a";r=9;t=60, "b";r=0;t=1'},
        {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"},
    ],
)
def test_it_paces_itself_by_the_headers(scripted, headers):
    server = scripted((200, headers))
    fetch(server.url, server.url)
    assert server.pauses()[0] >= 1


def test_it_paces_itself_by_rate(scripted):
    start = time.monotonic()
    fetch("--rate", "10/s", *[scripted().url] * 6)
    assert time.monotonic() - start >= 0.5


def test_secrets_do_not_follow_a_redirect_to_another_origin(scripted):
    other = scripted()
    first = scripted((302, {"Location": "/moved"}), (302, {"Location": other.url}))
    assert fetch("-H", "X-API-Key: hush", first.url).stdout == "answer 1\n"
    assert [seen.headers["X-API-Key"] for seen in first.seen + other.seen] == ["hush", "hush", None]
    assert (
        "only http"
        in fetch(scripted((302, {"Location": "file:///etc/hostname"})).url, status=69).stderr
    )


def test_a_password_and_a_body_stay_with_their_origin(scripted):
    other = scripted()
    away = {"Location": other.url.removeprefix("http:")}
    first = scripted((302, away), (307, away))
    assert "hush" not in fetch("-v", first.url.replace("//", "//me:hush@")).stderr
    assert "another origin" in fetch("-d", "password=hush", first.url, status=69).stderr
    assert "Authorization" in first.seen[0].headers
    assert ["Authorization" in seen.headers for seen in other.seen] == [False]


def test_files_and_standard_input_are_sent_again_on_a_retry(scripted, tmp_path):
    server = scripted(429)
    (tmp_path / "file").write_bytes(b"a=1\r\n")
    data = ["-d", "@file", "-d", "@-", "--data-binary", "@file"]
    fetch(*QUICK, *data, server.url, input="b=2\n", cwd=tmp_path)
    assert [seen.body for seen in server.seen] == [b"a=1&b=2&a=1\r\n"] * 2


def test_one_origin_does_not_hold_up_another(scripted):
    spent, other = scripted((200, {"RateLimit": '"a";a=0;w=9999'})), scripted()
    fetch(spent.url, spent.url, other.url, status=75)
    assert (len(spent.seen), len(other.seen)) == (1, 1)


def test_usage():
    assert "--rate" in fetch("--help").stdout
    for arguments in [], ["--rate", "fast", "http://127.0.0.1/"], ["file:///etc/hostname"]:
        assert fetch(*arguments, status=64).stderr


@pytest.mark.parametrize(
    "config, count",
    [
        *(
            (f"[limit a]\nrate = 10/s\nalgorithm = {name}", 50)
            for name in [
                "sliding-log",
                "fixed-window",
                "sliding-counter",
                "token-bucket",
                "leaky-bucket",
            ]
        ),
        ("[server]\nheaders = legacy\n[limit a]\nrate = 10/s", 21),
        ("[limit a]\nrate = 20/s\ncost = 3\n[limit b]\nrate = 10/2s\nalgorithm = token-bucket", 21),
    ],
)
def test_it_trips_no_limit_of_a_real_fcgilimit(site, config, count):
    url = Server(site.configure(config), "nginx").url + "/cgi-bin/probe.cgi"
    assert fetch("--retries", 0, *[url] * count).stdout == "hello\n" * count
    assert site.totals("a")["refused"] == 0
