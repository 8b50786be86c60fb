"""Plain CGI, deciding only, and commands run by root."""
import os
import shutil

import pytest

from harness import fastcgi
from harness.servers import PLAIN, Server, bare_server
from harness.site import in_parallel, statuses
from harness.system import SOURCE, connect, is_running, until

LIMIT = "[limit a]\nrate = 3/min\n"


@pytest.mark.parametrize("snippet", PLAIN)
def test_a_query_string_is_only_a_query_string(site, snippet):
    site.configure(LIMIT)
    site.write(
        "cgi-bin/show.cgi",
        '#!/bin/sh\necho Content-Type: text/plain\necho\necho "$# $QUERY_STRING"',
        0o755,
    )
    server = Server(site, snippet)
    for text in "-c+/etc/passwd", "--help", "status":
        assert server.get("/cgi-bin/show.cgi?" + text).text == f"0 {text}\n"
    assert site.plain(arguments=["-c", "/etc/passwd", "--version"]).text == "hello\n"


def test_plain_cgi_never_runs_itself(site):
    site.configure("[limit a]\nrate = 9/min")
    (site.cgi_bin / "link.cgi").symlink_to(site.plain_program)
    shutil.copy(site.plain_program, site.cgi_bin / "copy.cgi")
    assert [site.plain(script=name).status for name in ("link.cgi", "copy.cgi")] == [403, 403]
    assert site.plain(SCRIPT_FILENAME=site.plain_program, PATH_INFO="/../fcgilimit").status == 403
    site.configure(LIMIT, app=f"cgi = {site.plain_program}")
    assert (
        "does not run itself" in site.plain(ip="192.0.2.2", SCRIPT_FILENAME=site.plain_program).log
    )


def test_plain_cgi_is_exact_and_keeps_its_log_short(site):
    site.configure("[limit a]\nrate = 40/hour\n[limit b]\nrate = 9999/hour\nper = net")
    site.write("cgi-bin/probe.cgi", "#!/bin/sh\necho", 0o755)
    assert (
        sorted(statuses(in_parallel(lambda _: site.plain(), 64, threads=32)))
        == [200] * 40 + [429] * 24
    )
    for number in range(120):
        assert site.plain(ip=f"198.51.100.{number}").status == 200
    assert (site.state / "state.db-wal").stat().st_size < 150_000


def test_a_server_that_ends_plain_cgi_ends_its_app_and_the_time_is_still_charged(site):
    site.configure(LIMIT + "unit = time-ms")
    env = {name: str(value) for name, value in site.params("/?do=hang").items()}
    wrapper = site.start(site.plain_program, env=env)
    until(lambda: len(site.runs()) == 2)
    wrapper.terminate()
    wrapper.wait(10)
    until(lambda: not any(is_running(pid) for pid, _ in site.runs()))
    assert site.plain().status == 429


def test_plain_cgi_with_no_config(site):
    answer = site.plain()
    assert answer.status == 500 and "cannot read the config" in answer.log


def deciding_server(site, family):
    """Static files under /app/, and a proxied app under /app/proxied/."""
    origin = bare_server(site)
    for folder in "app", "app/proxied":
        (origin.www / folder).mkdir()
        (origin.www / folder / "index.html").write_text(folder)
    if family == "lighttpd":
        return Server(
            site,
            "lighttpd-auth",
            extra=f"""
            server.modules += ("mod_proxy")
            $HTTP["url"] =^ "/app/proxied/" {{
                proxy.server = ("" => (("host" => "127.0.0.1", "port" => {origin.port})))
            }}""",
        )
    include = (SOURCE / "etc/servers/nginx-auth-location.conf").read_text()
    return Server(
        site,
        "nginx-auth",
        extra=f"""
        add_header X-RateLimit-Remaining $fcgilimit_remaining;
        location /app/ {{ {include} }}
        location /app/proxied/ {{ {include} proxy_pass {origin.url}; }}""",
    )


@pytest.mark.parametrize("family", ["lighttpd", "nginx"])
def test_deciding_only(site, family):
    site.configure(LIMIT + "match = /app", app="")
    server = deciding_server(site, family)
    answers = [server.get(path) for path in ["/app/", "/app/proxied/", "/app/"]]
    assert [answer.text for answer in answers] == ["app", "app/proxied", "app"]
    if family == "nginx":
        assert [answer.remaining for answer in answers] == [2, 1, 0]

    for path, body in [("/app/", None), ("/%61pp/proxied/", b"x" * 100_000)]:
        refusal = server.get(path, body)
        assert (refusal.status, refusal.json["status"], refusal.remaining) == (429, 429, 0)
        assert 0 < int(refusal.headers["Retry-After"]) <= 60
        assert "Fcgilimit-Answer" not in refusal.headers
    assert "<h1>Too many" in server.get("/app/", headers={"Accept": "text/html"}).text
    assert server.get("/app/proxied/", b"x" * 100_000, client=2).status == 200
    assert (site.totals("a")["allowed"], site.totals("a")["refused"]) == (4, 3)

    (server.www / "app/empty").mkdir()
    assert server.get("/app/empty/", client=3).status == 403
    site.run("ban", "127.0.0.4")
    assert "banned" in server.get("/app/", client=4).json["detail"]


@pytest.mark.parametrize("family", ["lighttpd", "nginx"])
def test_a_setting_that_cannot_work_when_only_deciding_is_named(site, family):
    site.configure(LIMIT + "refund = 200\nunit = bytes\nconcurrent = 1", app="")
    assert "refund, unit, concurrent cannot work" in site.run("check").stdout
    server = deciding_server(site, family)
    assert statuses(server.get("/app/") for _ in range(4)) == [200] * 3 + [429]
    until(lambda: site.log.count("refund, unit, concurrent cannot work when") == 1)


def test_the_authorizer_role_never_waits_for_a_body(site, serve):
    with connect(serve(LIMIT).socket) as connection:
        connection.sendall(
            fastcgi.opening({"REMOTE_ADDR": "192.0.2.1", "REQUEST_URI": "/"}, role=2)
        )
        answer = fastcgi.read_answer(connection)
    assert (answer.status, answer.headers["Variable-RATELIMIT_PLAN"]) == (200, "anonymous")
    assert not site.runs()


def test_an_unknown_mode_is_an_error(site, serve):
    answer = serve(LIMIT).ask(FCGILIMIT_MODE="stats")
    assert answer.status == 500 and "FCGILIMIT_MODE" in answer.log and not site.runs()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("folder", ["the workers'", "missing", "the group's"])
@pytest.mark.parametrize("command", [["status"], ["key", "add", "shop", "--plan", "paid"]])
def test_root_leaves_a_store_that_the_workers_can_use(site, folder, command):
    site.configure(LIMIT + "rate.paid = 9/min", store="on_error = deny")
    if folder == "missing":
        site.state.rmdir()
    elif folder == "the group's":
        os.chown(site.state, 0, -1)
        site.state.chmod(0o770)
    site.run(*command, user=0, group=0, umask=0o077)
    assert site.serve().statuses(4) == [200] * 3 + [429]
    site.run("ban", "192.0.2.9", user=0, group=0)
    assert site.plain(ip="192.0.2.9").status == 403
