"""The commands that show what is happening, the dashboard, and monitoring."""
import base64
import hashlib
import os
import pty
import re
import subprocess
import urllib.parse

import pytest

from harness.apps import browse
from harness.servers import FASTCGI, Server
from harness.site import address, query
from harness.system import SOURCE, UNPRIVILEGED, need, until
from test_redis import Redis

LIMITS = "[limit pages]\nrate = 3/min\n[limit trial]\nrate = 1/min\ndry_run = yes\n"
MARKUP = '<img src=x onerror="document.title=1">'
PROBE = "/cgi-bin/probe.cgi"


def test_from_a_log_to_a_limit_to_letting_a_client_back_in(site):
    site.configure("")
    server = Server(site, "nginx")
    for client in [2] * 9 + [3, 3, 4]:
        assert server.get(PROBE, client=client).status == 200
    until(lambda: (site.logs / "access.log").read_text().count("\n") == 12)

    site.write("try.ini", "[limit pages]\nrate = 3/min")
    report = site.run("-c", site.folder / "try.ini", "replay", site.logs / "access.log").stdout
    assert "6 allowed, 6 refused" in report and re.search(r"127\.0\.0\.2 +6", report)

    site.configure("[limit pages]\nrate = 3/min\ndry_run = yes")
    until(
        lambda: server.get(PROBE, client=2).status == 200 and site.totals("pages")["would_refuse"]
    )
    site.configure("[limit pages]\nrate = 3/min")
    until(lambda: server.get(PROBE, client=2).status == 429)

    assert site.json("top")["most_refused"][0]["client"] == "127.0.0.2"
    assert re.search(
        r"pages +127\.0\.0\.2 +3 requests per minute +3 +0 +refused for",
        site.run("show", "127.0.0.2").stdout,
    )
    assert "The answer now: 429" in site.run("explain", "GET", PROBE, "--ip", "127.0.0.2").stdout
    site.run("reset", "127.0.0.2")
    assert server.get(PROBE, client=2).remaining == 2


def test_totals_cover_all_workers_and_survive_a_restart(site):
    site.configure(LIMITS)
    for worker in [site.serve(), site.serve()]:
        worker.statuses(2)
        worker.stop()
    pages, trial = site.json("status")["limits"]
    assert (pages["allowed"], pages["refused"], trial["would_refuse"]) == (3, 1, 3)
    assert sum(minute["allowed"] for minute in pages["history"]) == 3
    assert re.search(r"pages +3 +0 +1 +0 +25% +1", site.run("status").stdout)


def test_a_limit_that_has_reached_max_clients_is_warned_of(site, serve):
    limits = "[limit pages]\nrate = 9/min\n[limit site]\nrate = 99/min\nper = all"
    worker = serve(limits, store="max_clients = 3")

    def warnings():
        return [limit["warning"] for limit in site.json("status")["limits"]]

    def pages():
        return site.run("status").stdout, worker.ask(FCGILIMIT_MODE="status").text

    for number in range(3):
        assert warnings() == [None, None] and "max_clients" not in "".join(pages())
        worker.ask(ip=address(number))
    warning, other = warnings()
    assert warning.startswith("Limit pages has reached max_clients (3).") and other is None
    assert "share overflow buckets" in warning and "Raise max_clients" in warning
    assert all(warning in page for page in pages())
    site.configure(limits, store="max_clients = 4")
    assert warnings() == [None, None]


def test_max_clients_is_no_concern_while_redis_counts(site):
    redis = Redis(site)
    site.configure(LIMITS, store="max_clients = 1").run("take", "pages", "192.0.2.1")
    assert site.totals("pages")["warning"]
    site.configure(LIMITS, store=f"max_clients = 1\n{redis.setting}")
    assert site.totals("pages")["clients"] == 1 and site.totals("pages")["warning"] is None


def test_a_refusal_writes_nothing_to_sqlite(site, serve):
    worker = serve(LIMITS)
    worker.statuses(3)
    before = [path.read_bytes() for path in (site.database, site.state / "state.db-wal")]
    assert worker.statuses(50) == [429] * 50
    assert before == [path.read_bytes() for path in (site.database, site.state / "state.db-wal")]


def test_colour_is_only_for_a_terminal(site):
    site.configure(LIMITS)
    assert "\x1b" not in site.run("status").stdout
    ours, theirs = pty.openpty()
    subprocess.run(
        [site.program, "status"], env=site.env, stdout=theirs, check=True, **UNPRIVILEGED
    )
    assert b"\x1b[1mLIMIT" in os.read(ours, 4096)


def test_top_finds_the_heavy_among_many(site, serve):
    worker = serve("[limit closed]\nrate = 0")
    for number in range(4000):
        worker.ask(ip=address(number) if number % 20 else "192.0.2.7")
    first = site.json("top")["most_refused"][0]
    assert (first["client"], first["refused"]) == ("192.0.2.7", 200)


@pytest.mark.parametrize(
    "per, params, client",
    [
        ("client", {"ip": "2001:db8::1"}, "2001:db8::2"),
        ("net", {}, "192.0.2.99"),
        ("client", {"REMOTE_USER": "A b", "AUTH_TYPE": "Basic"}, "user:A b"),
        ("param:user", {"url": "/?user=ann"}, "Ann"),
        ("header:X-Team", {"HTTP_X_TEAM": "Blue"}, "Blue"),
        ("fingerprint", {}, "192.0.2.1"),
        ("ip param:user", {"url": "/?user=ann"}, "ann"),
        ("all", {}, "all"),
    ],
)
def test_reset_finds_a_client_however_it_is_counted(site, serve, per, params, client):
    worker = serve(f"[limit a]\nrate = 1/min\nper = {per}\n[limit b]\nrate = 9/min\nper = {per}")
    assert worker.statuses(3, **params) == [200, 429, 429]
    site.run("reset", client, "--limit", "a")
    assert worker.statuses(2, **params) == [200, 429]
    used = [
        entry["used"]
        for entry in site.json("show", client)["limits"]
        if entry["client"] != "192.0.2.1"
    ]
    assert used == [1, 2]
    site.run("reset", site.json("top")["most_refused"][0]["client"] if per != "all" else "all")
    assert worker.ask(**params).status == 200


def test_explain_charges_nothing(site):
    site.configure(
        "[limit a]\nmatch = example.org/api\nrate = 9/min\nrate.paid = 99/min\ncost = 5 POST /api"
    )
    key = site.run("key", "add", "shop", "--plan", "paid").stdout.strip()
    for _ in range(2):
        said = site.json("explain", "POST", "https://example.org/api/x", "-H", f"X-API-Key: {key}")
        assert (said["client"], said["plan"], said["allowed"]) == ("key:shop", "paid", True)
        assert (said["limits"][0]["cost"], said["limits"][0]["remaining"]) == (5, 99)
    assert "No limit applies" in site.run("explain", "GET", "https://example.com/api").stdout
    assert site.totals("a")["allowed"] == 0


def test_the_nagios_check(site, serve):
    worker = serve(LIMITS, store="timeout = 100ms")
    worker.statuses(4)
    assert site.run("status", "--check").stdout.startswith("FCGILIMIT OK")
    worker.statuses(1)
    assert "pages refused 40%" in site.run("status", "--check", status=1).stdout
    with site.sqlite_shell("BEGIN IMMEDIATE"):
        assert "locked" in site.run("status", "--check", status=2).stdout
    site.configure("[limit a]").run("status", "--check", status=3)


def test_prometheus_accepts_the_metrics_and_the_rules(site, serve):
    worker = serve(LIMITS + "concurrent = 1")
    worker.statuses(4)
    for text in site.run("metrics").stdout, worker.ask(FCGILIMIT_MODE="metrics").text:
        subprocess.run([need("promtool"), "check", "metrics"], input=text, text=True, check=True)
        assert 'fcgilimit_requests_total{limit="pages",outcome="refused"} 1\n' in text
        assert "fcgilimit_decision_seconds_count 4\n" in text and "192.0.2.1" not in text
    rules = SOURCE / "etc/monitoring/prometheus-alerts.yml"
    subprocess.run([need("promtool"), "check", "rules", rules], check=True)
    assert all(name in text for name in re.findall(r"fcgilimit_\w+", rules.read_text()))


@pytest.mark.parametrize("snippet", FASTCGI)
def test_the_dashboard_is_behind_a_password(site, snippet):
    site.configure(LIMITS)
    site.write(
        "fcgilimit.htpasswd",
        "admin:{SHA}" + base64.b64encode(hashlib.sha1(b"pw").digest()).decode() + "\n",
    )
    server = Server(site, snippet, snippet.split("-")[0] + "-status")
    admin = {"Authorization": "Basic " + base64.b64encode(b"admin:pw").decode()}
    assert server.get(PROBE).text == "hello\n"
    assert [server.get(f"/fcgilimit/{page}").status for page in ("status", "metrics")] == [401, 401]
    assert "<h2>pages</h2>" in server.get("/fcgilimit/status", headers=admin).text
    assert 'outcome="allowed"} 1' in server.get("/fcgilimit/metrics", headers=admin).text
    assert server.get("/fcgilimit/status", b"x", admin).status == 405


def test_the_dashboard_shows_markup_as_text(site, serve):
    worker = serve(LIMITS + "[limit strict]\nrate = 2/min\nban = 1h after 2\nexcept = /<b>")
    worker.statuses(5, "/" + urllib.parse.quote(MARKUP), REMOTE_USER=MARKUP, AUTH_TYPE="Basic")
    site.run("ban", "198.51.100.0/24")
    server = Server(
        site,
        family="nginx",
        extra=f"""location / {{
        fastcgi_param FCGILIMIT_MODE status; fastcgi_pass unix:{worker.socket}; }}""",
    )
    page = browse(site, server.url)
    assert "<title>fcgilimit</title>" in page and "<img" not in page
    assert "user:&lt;img%20src" in page and "/&lt;img src=x" in page
    assert page.count("<svg") == 6 and page.count("<rect") >= 12
    assert "198.51.100.0/24" in page and "limit strict" in page and "Healthy" in page
    assert (site.logs / "access.log").read_text().count("\n") == 1
    assert not re.search(r"<script|https?://", page)


@pytest.mark.parametrize("snippet", FASTCGI + ["nginx-auth"])
def test_fail2ban_finds_the_refused_and_nobody_else(site, snippet):
    site.configure("[limit a]\nmatch = ?limited\nrate = 1/min\nper = ip param:limited")
    include = (SOURCE / "etc/servers/nginx-auth-location.conf").read_text()
    server = Server(
        site, snippet, extra=f"location /cgi-bin/ {{ {include} }}" * (snippet == "nginx-auth")
    )
    log = site.logs / ("fcgilimit.log" if snippet.startswith("nginx") else "error.log")

    def refuse(client, **headers):
        return [server.get(PROBE + "?limited=x", headers=headers, client=client) for _ in range(2)][
            1
        ].status

    assert refuse(2) == 429
    line = until(lambda: re.search(r".*fcgilimit: refused.*", log.read_text()))[0]
    whole = line.replace("addr=127.0.0.2", "addr=198.51.100.66")
    for forgery in whole, whole[whole.index("fcgilimit: refused") :]:
        quoted = urllib.parse.quote(forgery)
        for path in [
            PROBE + query(do="warn", text=forgery)[1:],
            PROBE + query(do="warn", text="\n" + forgery)[1:],
            f"/cgi-bin/{quoted}",
            f"/cgi-bin/x%0A{quoted}%0A",
            f"/x%0A{quoted}%0A",
        ]:
            server.get(path, headers={"Referer": forgery})
    assert refuse(3, Referer=whole) == 429
    until(lambda: "addr=127.0.0.3" in log.read_text())
    found = subprocess.run(
        [need("fail2ban-regex"), "-o", "ip", log, SOURCE / "etc/monitoring/fail2ban-filter.conf"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert found.stdout.split() == ["127.0.0.2", "127.0.0.3"]
