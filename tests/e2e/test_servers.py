"""The main job, through each real web server with its snippet."""
import random
import subprocess
import time

import pytest

from harness.apps import add_git_apps
from harness.servers import FASTCGI, PLAIN, Server, bare_server
from harness.site import in_parallel, statuses
from harness.system import need, until

PROBE = "/cgi-bin/probe.cgi"
each_server = pytest.mark.parametrize("snippet", FASTCGI + PLAIN)


@each_server
def test_a_client_is_limited_and_let_in_again(site, snippet):
    site.configure("[limit pages]\nrate = 3/2s")
    server = Server(site, snippet)
    assert server.get(PROBE, client=9).status == 200

    answers = [server.get(PROBE) for _ in range(4)]
    assert statuses(answers) == [200, 200, 200, 429]
    assert [answer.remaining for answer in answers] == [2, 1, 0, 0]
    assert answers[0].text == "hello\n"
    assert answers[0].headers["RateLimit-Policy"] == '"pages";q=3;w=2'
    assert answers[3].json["violated-policies"] == ["pages"]
    assert server.get(PROBE, client=2).remaining == 2
    assert len(site.runs()) == 5

    time.sleep(int(answers[3].headers["Retry-After"]))
    assert server.get(PROBE).status == 200
    until(lambda: "fcgilimit: refused addr=127.0.0.1 limit=pages" in site.log)


@each_server
def test_cgit_is_the_same_as_without_fcgilimit(site, snippet):
    add_git_apps(site.configure("[limit pages]\nrate = 6/min"))
    limited, bare = Server(site, snippet), bare_server(site)
    for page in [
        "/",
        "/repo/",
        "/repo/log/?showmsg=1",
        "/repo/tree/README",
        "/repo/plain/noise",
        "/repo/snapshot/main.tar.gz",
    ]:
        ours, theirs = (
            server.get("/cgi-bin/cgit.cgi" + page, headers={"Host": "example.org"})
            for server in (limited, bare)
        )
        assert ours.status == theirs.status == 200
        assert ours.body == theirs.body and len(ours.body) > 500
        for header in ["Content-Type", "Content-Disposition", "ETag"]:
            assert ours.headers[header] == theirs.headers[header]
    assert limited.get("/cgi-bin/cgit.cgi/").status == 429


@each_server
def test_what_the_app_gets_and_gives(site, snippet):
    site.configure("[limit pages]\nrate = 100/min")
    server = Server(site, snippet)
    env = server.get(
        PROBE + "/a%20b/c?do=env",
        headers={
            "Proxy": "http://192.0.2.1/",
            "Authorization": "Basic YW5uOng=",
            "FCGILIMIT_MODE": "status",
        },
    ).env
    assert (env["SCRIPT_NAME"], env["PATH_INFO"]) == (PROBE, "/a b/c")
    assert ("HTTP_AUTHORIZATION" in env) == (server.family != "apache")
    assert not env.get("REMOTE_USER") and "HTTP_PROXY" not in env

    nph = server.get(PROBE + "?do=raw&text=HTTP/1.0+418+Teapot|X-A:+b||short")
    assert (nph.status, nph.headers["X-A"], nph.text) == (418, "b", "short")
    assert server.get(PROBE + "?do=crash").status == 502
    assert server.get("/cgi-bin/missing.cgi").status == 404
    assert server.get(PROBE + "?do=warn&text=a+word+from+the+app").status == 200
    until(lambda: "a word from the app" in site.log)

    local = server.get(PROBE + "?do=raw&text=Location:+/cgi-bin/probe.cgi||")
    assert local.headers["Location"] == PROBE if local.status == 302 else local.text == "hello\n"


@each_server
def test_an_app_may_answer_before_it_has_read_its_input(site, snippet):
    site.configure("[limit pages]\nrate = 9/min")
    server, body = Server(site, snippet), random.Random(1).randbytes(3_000_000)
    upload, echo = site.folder / "upload", site.folder / "echo"
    upload.write_bytes(body)
    subprocess.run(
        [
            need("curl"),
            "-sSf",
            "--noproxy",
            "*",
            "--max-time",
            "20",
            "--data-binary",
            f"@{upload}",
            "-o",
            echo,
            server.url + PROBE + "?do=echo",
        ],
        check=True,
    )
    assert echo.read_bytes() == body


@each_server
def test_a_refused_upload_gets_its_answer(site, snippet):
    site.configure("[limit pages]\nrate = 1/min")
    server = Server(site, snippet)
    body = b"x" * 3_000_000
    assert server.get(PROBE + "?do=count", body).text == "3000000"
    assert server.get(PROBE + "?do=count", body).status == 429


@pytest.mark.parametrize("snippet", ["apache-fcgid", "apache-proxy-fcgi"])
def test_a_bearer_key_counts_under_apache_and_is_kept_from_the_script(site, snippet):
    site.configure("[limit pages]\nrate = 3/min\nrate.paid = 100/min")
    key = site.run("key", "add", "shop", "--plan", "paid").stdout.strip()
    answer = Server(site, snippet).get(
        PROBE + "?do=env", headers={"Authorization": f"Bearer {key}"}
    )
    assert answer.remaining == 99 and key not in answer.text


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("snippet", ["apache-fcgid", "apache-proxy-fcgi"])
def test_a_body_limit_under_apache(site, snippet, chunked):
    site.configure("[limit pages]\nrate = 9/min")
    server = Server(site, snippet, extra="LimitRequestBody 30000\nSetEnv FCGILIMIT_MAX_BODY 30000")
    for size, status in (30_000, 200), (30_001, 413), (100_000, 413):
        body = b"x" * size
        assert server.get(PROBE + "?do=save", iter([body]) if chunked else body).status == status
    assert (site.scratch / "saved").read_text() == "30000\n"


def test_mod_fcgid_takes_uploads_up_to_the_stated_size(site):
    server = Server(site.configure("[limit pages]\nrate = 9/min"), "apache-fcgid")
    assert server.get(PROBE + "?do=count", b"x" * 2**24).text == str(2**24)
    assert server.get(PROBE + "?do=count", b"x" * (2**24 + 1)).status >= 413


def test_three_servers_and_plain_cgi_count_as_one(site):
    site.configure("[limit pages]\nrate = 25/hour")
    servers = [Server(site, name) for name in ["apache-fcgid", "lighttpd", "nginx", "lighttpd-cgi"]]
    answers = in_parallel(lambda number: servers[number % 4].get(PROBE), 80, threads=4)
    assert sorted(statuses(answers)) == [200] * 25 + [429] * 55
