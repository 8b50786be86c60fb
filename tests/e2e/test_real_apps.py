"""gitweb, CGI.pm, PHP and git behave behind fcgilimit as they do without it."""
import hashlib
import random
import socket

import pytest

from harness.apps import add_git_apps, commit, git, multipart, start_php
from harness.servers import FASTCGI, PLAIN, Server, bare_server
from harness.site import in_parallel, statuses
from harness.system import SANITIZED, descendants, free_port, kilobytes, status_of, until

LIMIT = "[limit a]\nrate = 1000/min\n"
WITH_PHP = "[app php]\nscripts = {}/*.php\nfastcgi = {}\ntimeout = {}\n[app rest]\ncgi = cgi-bin\n"
UPLOAD = random.Random(2).randbytes(300_000)
each_server = pytest.mark.parametrize("snippet", FASTCGI + PLAIN)


def with_php(site, listen=None, timeout="60s"):
    listen = listen or site.scratch / "php.sock"
    target = f"localhost:{listen}" if isinstance(listen, int) else listen
    site.configure(LIMIT + WITH_PHP.format(site.cgi_bin, target, timeout), app="")
    return start_php(site, listen)


def assert_same(servers, path, body=None, headers=None):
    ours, theirs = (
        server.get(path, body, {"Host": "example.org", **(headers or {})}) for server in servers
    )
    assert ours.status == theirs.status
    assert ours.body == theirs.body or ours.status == 302  # servers write their own for that
    for header in "Set-Cookie", "Location":
        assert ours.headers.get_all(header) == theirs.headers.get_all(header)
    assert "X-RateLimit-Remaining" in ours.headers
    return ours


@each_server
def test_gitweb_and_a_perl_form(site, snippet):
    add_git_apps(site.configure(LIMIT))
    servers = Server(site, snippet), bare_server(site)
    for page in ["?p=repo;a=tree", "/repo/blob_plain/HEAD:/noise", "?p=repo;a=snapshot;h=HEAD"]:
        assert assert_same(servers, "/cgi-bin/gitweb.cgi" + page).status == 200
    body, kind = multipart(name="Ann", file=UPLOAD)
    posted = assert_same(
        servers, "/cgi-bin/form.cgi/extra", body, {"Content-Type": kind, "Cookie": "visit=3"}
    )
    assert posted.text.split() == [
        "/cgi-bin/form.cgi",
        "/extra",
        "3",
        "Ann",
        hashlib.md5(UPLOAD).hexdigest(),
    ]
    assert len(posted.headers.get_all("Set-Cookie")) == 2
    assert assert_same(servers, "/cgi-bin/form.cgi?leave=1").status == 302


@each_server
def test_a_php_page(site, snippet):
    with_php(site)
    (site.cgi_bin / "page.php").chmod(0o755)  # or Apache would leave it to mod_cgi
    direct = f'fastcgi.server = (".php" => (("socket" => "{site.scratch}/php.sock")))'
    limited = Server(site, snippet)
    assert (
        limited.get("/cgi-bin/page.php").status == limited.get("/cgi-bin/probe.cgi").status == 200
    )
    until(lambda: "a word from PHP" in site.log)
    servers = limited, bare_server(site, direct)
    body, kind = multipart(name="Ann", file=UPLOAD)
    posted = assert_same(
        servers, "/cgi-bin/page.php?x=1", body, {"Content-Type": kind, "Cookie": "visit=3"}
    )
    assert posted.json == [
        "/cgi-bin/page.php",
        {"x": "1"},
        {"name": "Ann"},
        {"visit": "3"},
        hashlib.md5(UPLOAD).hexdigest(),
    ]
    assert assert_same(servers, "/cgi-bin/page.php?do=leave").status == 302


def test_php_over_tcp_is_not_starved_and_may_go_down(site):
    php = with_php(site, free_port())
    workers = [site.serve() for _ in range(4)]
    assert (
        statuses(in_parallel(lambda n: workers[n % 4].ask("/page.php", script="page.php"), 60))
        == [200] * 60
    )
    assert (
        workers[0]
        .ask("/page.php", script="page.php", HTTP_A="a" * 40_000, HTTP_B="b" * 40_000)
        .status
        == 200
    )
    php.terminate()
    php.wait()
    down = workers[0].ask("/page.php", script="page.php")
    assert down.status == 502 and "Connection refused" in down.log and "RateLimit" in down.headers


@pytest.mark.parametrize(
    "reply, status, reason",
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", 502, "does not speak FastCGI"),
        (b"", 502, "closed the connection"),
        (None, 504, "silent"),
    ],
)
def test_a_fastcgi_app_that_misbehaves(site, serve, reply, status, reason):
    with socket.create_server(("127.0.0.1", 0)) as app:
        worker = serve(LIMIT, app=f"fastcgi = 127.0.0.1:{app.getsockname()[1]}\ntimeout = 1s")
        request = worker.ask_later()
        with app.accept()[0] as connection:
            connection.recv(65536)
            if reply is not None:
                connection.sendall(reply)
                connection.shutdown(socket.SHUT_WR)
            assert request.result().status == status and reason in request.result().log


@each_server
def test_git_clones_pushes_and_is_told_why_not(site, snippet):
    add_git_apps(site.configure(LIMIT + "[limit sessions]\nmatch = /**/info/refs\nrate = 2/hour"))
    url, clone = Server(site, snippet).url + "/cgi-bin/git.cgi/repo", site.folder / "clone"
    git("clone", url, clone)
    commit(clone, "large", random.Random(3).randbytes(5_000_000))
    git("-C", clone, "push")
    assert (site.folder / "repos/repo/refs/heads/main").read_text() == git(
        "-C", clone, "rev-parse", "HEAD"
    ).stdout
    refused = git("-C", clone, "fetch", check=False)
    assert "Limited to 2 requests per hour" in refused.stderr and "429" in refused.stderr


def peak_kilobytes(site, server):
    """Of the workers; plain CGI has one only while a request lasts."""
    workers = server.workers() or [
        pid
        for pid in descendants(server.process.pid)
        if status_of(pid).get("Name") == "fcgilimit.cgi"
    ]
    return max(kilobytes(pid, "VmHWM") for pid in workers)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
@pytest.mark.parametrize(
    "snippet, script",
    [(snippet, "probe.cgi") for snippet in FASTCGI + PLAIN] + [("nginx", "page.php")],
)
def test_large_bodies_take_no_memory(site, snippet, script):
    with_php(site)
    server = Server(site, snippet)
    with server.open(f"/cgi-bin/{script}?do=send&size=500000000") as download:
        size = sum(len(download.read(1_000_000)) for _ in range(400))
        assert peak_kilobytes(site, server) < 20_000
        assert size + len(download.read()) == 500_000_000
    megabytes = 16 if snippet == "apache-fcgid" else 100
    upload = server.get(
        f"/cgi-bin/{script}?do=count",
        (b"x" * 1_000_000 for _ in range(megabytes)),
        {"Content-Length": f"{megabytes}000000", "Content-Type": "application/octet-stream"},
        method="PUT",
    )
    assert upload.text == f"{megabytes}000000"
    assert all(kilobytes(pid, "VmHWM") < 20_000 for pid in server.workers())


@pytest.mark.parametrize(
    "snippet, script",
    [(snippet, "probe.cgi") for snippet in FASTCGI + PLAIN] + [("nginx", "page.php")],
)
def test_an_answer_that_trickles_arrives_as_it_is_written(site, snippet, script):
    with_php(site)
    with Server(site, snippet).open(f"/cgi-bin/{script}?do=trickle") as response:
        assert site.background.submit(response.readline).result(10) == b"first\n"
        site.open_gate("more")
        assert response.read() == b"second\n"
