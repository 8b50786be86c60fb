"""Odd scripts behave behind fcgilimit as they do on the bare server."""
import http.client

import pytest

from harness.apps import start_fcgiwrap
from harness.servers import CGI_BIN, FASTCGI, PLAIN, Server
from harness.system import until

each_server = pytest.mark.parametrize("snippet", FASTCGI + PLAIN)
TEXT = "Content-Type: text/plain\n"
HEADS = [
    TEXT + "Status: 201\n\nmade",
    TEXT + "status:404 Not here\r\n\r\nno",
    TEXT + "Status: 200OK\n\nglued",
    TEXT + "Status: 299 Odd\nX-Empty:\n\nodd",
    TEXT + "Status: 999\n\nhigh",
    TEXT + "stray words\n\nafter",
    TEXT + "X-Spaced : 1\nX(odd): 2\n: 3\n\nnames",
    TEXT + "X-Folded: a\n b\n\nfolded",
    "Content-Type: text/plain\r\r\n\r\r\ndos",
    "X-No-Type: 1\n\ntypeless",
    "\nblank",
    "no line end",
    TEXT,
    "",
    "no head at all\nsecond line\n",
    "Status: 103\nLink: </a>\n\n" + TEXT + "\nhinted",
    TEXT + "Status: 204\n\n",
    TEXT + "Content-Length: 5\n\nexact",
    "Location: http://example.org/\n\n",
    "Status: 200\nLocation: http://example.org/\n\n",
    "Status: 303\nLocation: /elsewhere\n\n",
]
NPH = [
    "HTTP/1.0 418 Teapot\r\nX-A: b\r\n\r\nshort",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n",
]


@pytest.fixture
def servers(site, snippet):
    """The bare server, and the same with fcgilimit."""
    site.configure("[limit a]\nrate = 1000/min", app="cgi = cgi-bin\ntimeout = 1s")
    family = snippet.split("-")[0]
    config = CGI_BIN[family]
    if family == "nginx":
        config = config.replace("/run/fcgilimit.sock", str(start_fcgiwrap(site)))
    return Server(site, family=family, extra=config), Server(site, snippet)


def answer_to(server, script, output):
    (server.site.scratch / "output").write_bytes(output.encode())
    server.site.write(f"cgi-bin/{script}", "#!/bin/sh\nexec cat ../scratch/output", 0o755)
    with server.open(f"/cgi-bin/{script}") as response:
        return response.status, response.reason, response.headers["Location"], response.read()


def bare_answer_to(server, output):
    """None if the server does not accept it."""
    try:
        answer = answer_to(server, "raw.cgi", output)
    except http.client.HTTPException:
        return None
    return None if answer[0] in (103, 500, 502) else answer


@each_server
def test_a_head_that_the_server_accepts_gives_the_same_answer(servers):
    compared = 0
    for output in HEADS:
        before, after = bare_answer_to(servers[0], output), answer_to(servers[1], "raw.cgi", output)
        if before is None:
            assert after[0] == 502 or not output.startswith("no head")
        elif b"\r\r\n" in before[3]:  # lighttpd finds no head there, and shows it
            assert after[3] == b"dos"
        elif before[0] == 302:  # servers write a body of their own for that
            assert (after[0], after[2]) == (302, before[2]), output
        else:
            assert (after[0], after[3]) == (before[0], before[3]), output
            assert after[1] == before[1] or "OK" in output, output
            compared += 1
    assert compared >= 8


@each_server
def test_an_nph_script(servers):
    answers = [answer_to(servers[1], "nph-raw.cgi", output) for output in NPH]
    assert [(answer[0], answer[3]) for answer in answers] == [(418, b"short"), (200, b"abcde")]
    if servers[0].family != "nginx":  # which makes a 200 of any, and shows the chunks
        assert [answer_to(servers[0], "nph-raw.cgi", output) for output in NPH] == answers


@each_server
def test_a_background_job_may_write_errors(site, servers):
    job = f"(sleep 0.3; echo x >&2; echo y >&2; touch {site.scratch}/done) >/dev/null &"
    site.write("cgi-bin/job.cgi", f"#!/bin/sh\n{job}\necho {TEXT}echo\necho started", 0o755)
    assert servers[1].get("/cgi-bin/job.cgi").text == "started\n"
    until((site.scratch / "done").exists)


@each_server
def test_a_script_may_close_its_output_and_work_on(site, servers):
    work = f"until [ -e {site.scratch}/gate ]; do sleep 0.05; done; sleep 1.2"
    script = f"#!/bin/sh\necho {TEXT}echo\necho sent\nexec >&-\n{work}\n"
    site.write("cgi-bin/late.cgi", script + f"echo x >&2; touch {site.scratch}/done", 0o755)
    assert servers[1].get("/cgi-bin/late.cgi").text == "sent\n"
    assert servers[1].get("/cgi-bin/probe.cgi").text == "hello\n"
    site.open_gate("gate")
    until((site.scratch / "done").exists)


# Under mod_fcgid and mod_cgi there is no way to say so.
@pytest.mark.parametrize("snippet", ["apache-proxy-fcgi", "lighttpd", "nginx"])
@pytest.mark.parametrize("ending", ["sleep 0.2; kill -SEGV $$", "sleep 30"], ids=["dies", "hangs"])
def test_half_an_answer_does_not_look_whole(site, servers, ending):
    site.write("cgi-bin/half.cgi", f"#!/bin/sh\necho {TEXT}echo\necho half\n{ending}", 0o755)
    with pytest.raises(http.client.IncompleteRead):
        servers[1].get("/cgi-bin/half.cgi")


def test_half_an_answer_that_nginx_has_buffered(site):
    site.configure("[limit a]\nrate = 9/min")
    site.write("cgi-bin/half.cgi", f"#!/bin/sh\necho {TEXT}echo\necho half\nkill -SEGV $$", 0o755)
    buffering = CGI_BIN["nginx"].replace("fastcgi_buffering off;", "")
    with pytest.raises(http.client.HTTPException):
        Server(site, family="nginx", extra=buffering).get("/cgi-bin/half.cgi")
