"""Plans, the forms of `per`, measured costs, refunds, bans and dry runs."""
import json
import re
import time

import pytest

from harness import fastcgi
from harness.apps import multipart
from harness.site import address, in_parallel, query, statuses
from harness.system import connect, until

LOGIN = "[limit login]\nmatch = /?password\nper = param:user\nrate = 5/15min\nrefund = 302\n"


def add_key(site, name, plan):
    return site.run("key", "add", name, "--plan", plan).stdout.strip()


def log_in(worker, user, password, ip):
    return worker.ask("/?do=login", ip=ip, body=f"user={user}&password={password}".encode()).status


def test_keys_from_first_to_last(site, serve):
    worker = serve("[limit a]\nrate = 1/min\nrate.free = 3/min\nrate.paid = 9/min")
    key = add_key(site, "shop", "free")
    env = worker.ask("/?do=env", HTTP_X_API_KEY=key).env
    assert (env["RATELIMIT_PLAN"], env["RATELIMIT_CLIENT"]) == ("free", "key:shop")
    assert worker.ask(ip=address(1), HTTP_AUTHORIZATION="bearer " + key).remaining == 1
    site.run("key", "plan", "shop", "paid")
    assert worker.ask(HTTP_X_API_KEY=key).remaining == 6

    assert (
        site.run("key", "add", "old", "--plan", "paid", "--stdin", input="issued\r\n").stdout == ""
    )
    assert site.plain(HTTP_X_API_KEY="issued").remaining == 8
    assert [entry["name"] for entry in site.json("key", "list")["keys"]] == ["old", "shop"]
    site.run("key", "add", "shop", "--plan", "paid", status=65)
    assert "no plan" in site.run("key", "add", "other", "--plan", "gold", status=64).stderr
    site.run("key", "revoke", "shop")
    assert worker.statuses(2, HTTP_X_API_KEY=key) == [200, 429]
    site.run("key", "revoke", "shop", status=65)


def test_an_unknown_key_is_limited_as_its_address(serve):
    worker = serve("[limit a]\nrate = 2/min")
    assert [worker.ask(HTTP_X_API_KEY=f"new{n}").status for n in range(3)] == [200, 200, 429]


def test_plans_by_address_and_user(site, serve):
    site.write("office.txt", "# The office\r\n198.51.100.0/24\r\n")
    worker = serve(
        '[plan office]\naddresses = @office.txt\n[plan staff]\nusers = ann, "Bo B"\n'
        "[limit a]\nrate = 9/min\nrate.paid = 99/min"
    )

    def plan(**params):
        return worker.ask("/?do=env", **params).env["RATELIMIT_PLAN"]

    assert plan(ip="198.51.100.7", REMOTE_USER="ann", AUTH_TYPE="Basic") == "office"
    assert plan(ip="198.51.100.7", HTTP_X_API_KEY=add_key(site, "shop", "paid")) == "paid"
    assert plan(REMOTE_USER="Bo B", AUTH_TYPE="Basic") == "staff"
    assert plan(REMOTE_USER="cy", AUTH_TYPE="Basic") == "user"
    assert plan(REMOTE_USER="ann", AUTH_TYPE="") == "anonymous"


def test_lanes(serve):
    worker = serve(
        "[plan office]\naddresses = 198.51.100.0/24\n[plan lab]\naddresses = 203.0.113.1\n"
        "[limit a]\nper = all\nrate = 1/min\nrate.office = 2/min"
    )
    clients = ["192.0.2.1", "203.0.113.1", "198.51.100.1", "198.51.100.2", "198.51.100.3"]
    assert [worker.ask(ip=ip).status for ip in clients] == [200, 429, 200, 200, 429]
    assert "addr=" not in worker.site.log and worker.site.log.count("shared bucket") == 1


def test_a_browser_earns_its_lane_with_a_cookie(serve):
    worker = serve(
        "[plan browser]\ncookie = 1d\n[limit a]\nper = all\nrate = 1/min\nrate.browser = 9/min"
    )
    page = query(do="raw", text="Content-Type: text/html|Cache-Control: public, max-age=5||")
    first = worker.ask(page, ip=address(1))
    assert first.headers.get_all("Cache-Control") == ["private, max-age=5"]
    assert "Max-Age=86400" in first.headers["Set-Cookie"]
    assert "Set-Cookie" not in worker.ask().headers

    refusal = worker.ask("/a", HTTP_ACCEPT="text/html")
    assert (refusal.status, refusal.headers["Refresh"]) == (429, "1")
    assert "private" in refusal.headers["Cache-Control"]
    reloaded = worker.ask("/a", HTTP_ACCEPT="text/html", HTTP_REFERER="http://example.org/a")
    assert "Refresh" not in reloaded.headers
    assert "Refresh" not in worker.ask(ip=address(2), body=b"a", HTTP_ACCEPT="text/html").headers

    cookie = refusal.headers["Set-Cookie"].split(";")[0]
    again = worker.ask(page, HTTP_COOKIE=f"a=b; {cookie}")
    assert (again.status, again.headers["Set-Cookie"]) == (200, None)
    assert worker.ask(ip=address(3), HTTP_COOKIE=cookie).status == 429
    for forged in (
        cookie.replace("=1", "=2"),
        cookie[:-1],
        cookie[:-4] + "zzzz",
        "fcgilimit_browser=",
    ):
        assert worker.ask(HTTP_COOKIE=forged).status == 429


def test_a_cookie_expires(serve):
    worker = serve("[plan browser]\ncookie = 1s\n[limit a]\nrate = 0\nrate.browser = unlimited")
    cookie = worker.ask(HTTP_ACCEPT="text/html").headers["Set-Cookie"].split(";")[0]
    assert worker.ask(HTTP_COOKIE=cookie).status == 200
    until(lambda: worker.ask(HTTP_COOKIE=cookie).status == 403)


def test_the_apps_own_login_grants_a_cookie(serve):
    worker = serve(
        "[plan member]\ncookie = 30d\ngrant = header:Set-Cookie=session=*\n"
        "[limit a]\nrate = 9/min"
    )
    assert "Set-Cookie" not in worker.ask("/?do=login", body=b"password=wrong").headers
    theirs, ours = worker.ask("/?do=login", body=b"password=right").headers.get_all("Set-Cookie")
    assert theirs == "session=1"
    env = worker.ask("/?do=env", ip=address(1), HTTP_COOKIE=ours.split(";")[0]).env
    assert env["RATELIMIT_PLAN"] == "member"


@pytest.mark.parametrize(
    "per, one, same, other",
    [
        (
            "user",
            {"REMOTE_USER": "ann", "AUTH_TYPE": "Basic"},
            {"ip": address(1)},
            {"REMOTE_USER": "bo"},
        ),
        (
            "fingerprint",
            {"HTTP_USER_AGENT": "a"},
            {"HTTP_ACCEPT": "x"},
            {"HTTP_ACCEPT_LANGUAGE": "de"},
        ),
        ("header:X-Team", {"HTTP_X_TEAM": "a"}, {"ip": address(1)}, {"HTTP_X_TEAM": "b"}),
        ("header:X-Team", {}, {"HTTP_X_TEAM": ""}, {"ip": address(1)}),
        (
            "cookie:id",
            {"HTTP_COOKIE": "id=1"},
            {"HTTP_COOKIE": ["x=2", "id=1"]},
            {"HTTP_COOKIE": "id=2"},
        ),
        ("env:SERVER_NAME", {"SERVER_NAME": "a"}, {"ip": address(1)}, {"SERVER_NAME": "b"}),
        (
            "param:user",
            {"url": "/?user=%C3%89va"},
            {"url": "/", "body": b"user=+%C3%A9VA+"},
            {"url": "/?user=b"},
        ),
        (
            "param:user",
            {"url": "/?user=ann"},
            {"url": "/", "body": b'{"user": "Ann"}', "CONTENT_TYPE": "application/json"},
            {"url": "/"},
        ),
        (
            "param:user",
            {"url": "/?user=ann"},
            dict(zip(["url", "body", "CONTENT_TYPE"], ["/", *multipart(user="ann")])),
            {"url": "/?user=b"},
        ),
        ("ip param:user", {"url": "/?user=ann"}, {"HTTP_ACCEPT": "x"}, {"ip": address(1)}),
        ("ip param:user", {"url": "/?user=ann"}, {"HTTP_ACCEPT": "x"}, {"url": "/?user=b"}),
    ],
)
def test_each_form_of_per(serve, per, one, same, other):
    worker = serve(f"[limit a]\nrate = 1/min\nper = {per}")
    assert [worker.ask(**{**one, **change}).status for change in ({}, same, other)] == [
        200,
        429,
        200,
    ]


def test_inventing_values_is_no_way_round(serve):
    worker = serve("[limit a]\nrate = 2/min\nper = header:X-Team\nvalues_per_address = 3")
    answers = [worker.ask(HTTP_X_TEAM=number) for number in range(7)]
    assert statuses(answers) == [200] * 6 + [429]
    assert answers[-1].headers["RateLimit-Policy"] == '"a";q=6;w=60'
    assert worker.ask(ip=address(1), HTTP_X_TEAM=6).remaining == 1


def test_a_value_in_doubt_goes_in_the_shared_bucket(serve):
    worker = serve("[limit a]\nrate = 1/min\nper = param:user")
    long_body = b"x=" + b"x" * 70_000 + b"&user=ann"
    assert worker.ask("/?user=decoy&do=echo", body=long_body).body == long_body
    for url, body in [
        ("/", b""),
        ("/?user=b", b"user=c"),
        ("/?user=d&%20user=e", b""),
        ("/?user=f&%u0075ser=g", b""),
    ]:
        assert worker.ask(url, body=body).status == 429
    assert worker.ask("/?user=decoy").status == 200


@pytest.mark.parametrize("addresses", [1, 50])
def test_fifty_parallel_guesses_reach_the_app_five_times(site, addresses):
    site.configure(LOGIN)
    workers = [site.serve() for _ in range(2)]
    owner = "192.0.2.200"
    assert [log_in(workers[0], "ann", "right", owner) for _ in range(12)] == [302] * 12
    results = in_parallel(lambda n: log_in(workers[n % 2], "ann", n, address(n % addresses)), 50)
    assert sorted(results) == [200] * 5 + [429] * 45
    assert len(site.runs()) == 12 + 5
    assert log_in(workers[1], "Ann", "right", owner) == 302
    assert log_in(workers[1], "ann", "right", address(99)) == 429


@pytest.mark.parametrize(
    "refund, text",
    [
        ("2xx, 404", "Status: 204||"),
        ("header:X-Login=good*", "X-Login: Good day||"),
        ("body:Welcome back", "Status: 403||Hello. Welcome back."),
    ],
)
def test_refunds(serve, refund, text):
    worker = serve(f"[limit a]\nrate = 1/min\nrefund = {refund}")
    assert 429 not in worker.statuses(3, query(do="raw", text=text))
    assert worker.statuses(2, query(do="raw", text="Status: 500||no")) == [500, 429]


@pytest.mark.parametrize(
    "algorithm", ["sliding-log", "fixed-window", "sliding-counter", "token-bucket", "leaky-bucket"]
)
@pytest.mark.parametrize(
    "unit, url, least, most",
    [
        ("reported", query(do="raw", text="X-RateLimit-Cost: 25||"), 25, 25),
        ("bytes", "/?do=send&size=200000", 200_000, 200_000),
        ("time-ms", "/?do=nap&seconds=0.15", 150, 15_000),
        ("cpu-ms", "/?do=spin&seconds=0.05", 50, 2_000),
    ],
)
def test_what_a_request_really_cost_is_charged_even_into_debt(
    site, serve, algorithm, unit, url, least, most
):
    worker = serve(f"[limit a]\nrate = 10/9years\nunit = {unit}\nalgorithm = {algorithm}")
    first, second = worker.ask(url), worker.ask(url)
    assert (first.status, first.headers["X-RateLimit-Cost"]) == (200, None)
    assert (second.status, second.remaining) == (429, 0)
    assert least <= site.json("show", "192.0.2.1")["limits"][0]["used"] <= most


def test_a_deposit_is_given_back(serve):
    worker = serve("[limit a]\nrate = 10/min\nunit = reported\ncost = 8")
    assert worker.ask(query(do="raw", text="X-RateLimit-Cost: 2||")).remaining == 8
    assert worker.ask().remaining == 0


def test_a_client_that_leaves_still_pays(site, serve):
    worker = serve("[limit a]\nrate = 50kB/min")
    with connect(worker.socket) as connection:
        connection.sendall(
            fastcgi.opening(site.params("/?do=send&size=900000000")) + fastcgi.whole_body(b"")
        )
        assert len(connection.makefile("rb").read(100_000)) == 100_000
    until(lambda: site.json("show", "192.0.2.1")["limits"][0]["used"] > 90_000)


def test_an_automatic_ban(site, serve):
    worker = serve("[limit a]\nmatch = /a\nrate = 1/min\nban = 15min after 3")
    answers = [worker.ask("/a") for _ in range(5)]
    assert [int(answer.headers["Retry-After"]) > 800 for answer in answers[1:]] == [
        False,
        False,
        True,
        True,
    ]
    assert answers[4].json["type"].endswith("#abnormal-usage-detected")
    assert worker.ask("/b").status == 200
    worker.stop()
    worker = site.serve()
    assert int(worker.ask("/a").headers["Retry-After"]) > 800
    assert [ban["client"] for ban in site.json("bans")["automatic"]] == ["192.0.2.1"]
    site.run("reset", "192.0.2.1")
    assert worker.statuses(2, "/a") == [200, 429]


def test_where_values_can_be_invented_the_address_is_banned(site, serve):
    worker = serve(
        "[server]\ntrusted_proxies = 10.0.0.1\n"
        "[limit a]\nrate = 1/min\nper = cookie:id\nban = 1h"
    )
    assert worker.statuses(2, HTTP_COOKIE="id=1") == [200, 429]
    assert worker.ask(HTTP_COOKIE="id=2").status == 429
    assert (
        worker.ask(
            ip="10.0.0.1", HTTP_X_FORWARDED_FOR=["192.0.2.9", "192.0.2.1"], HTTP_COOKIE="id=3"
        ).status
        == 429
    )
    assert worker.ask(ip=address(1), HTTP_COOKIE="id=2").status == 200
    site.run("unban", "192.0.2.1")
    assert worker.ask(HTTP_COOKIE="id=4").status == 200


def test_manual_bans(site, serve):
    worker = serve("[server]\ntrusted_proxies = 10.0.0.1\n[limit a]\nmatch = /a\nrate = 9/min")
    assert worker.ask().status == 200
    site.run("ban", "192.0.2.0/24")
    assert "2001:db8::/64" in site.run("ban", "2001:db8::1", "--for", "1h").stdout
    for_ever, for_an_hour = worker.ask(), site.plain(ip="2001:db8::2")
    assert (for_ever.status, for_ever.headers["Retry-After"]) == (403, None)
    assert for_an_hour.status == 403 and 3590 < int(for_an_hour.headers["Retry-After"]) <= 3600
    assert (
        worker.ask(ip="10.0.0.1", HTTP_X_FORWARDED_FOR=["192.0.2.7", "198.51.100.1"]).status == 403
    )
    assert re.search(r"192\.0\.2\.0/24 +everything, by hand +never", site.run("bans").stdout)
    assert "192.0.2.0/24 still applies" in site.run("unban", "192.0.2.1", status=65).stderr
    site.run("unban", "192.0.2.0/24")
    assert worker.ask().status == 200
    site.run("ban", "192.0.2.1", "--for", "200ms")
    until(lambda: worker.ask().status == 200)
    site.run("ban", "somebody", status=64)


def test_an_ipv6_network_holds_no_ipv4_address(site, serve):
    worker = serve("[server]\nexempt = ::/0 198.51.100.1\n[limit a]\nrate = 1/min")
    site.run("ban", "::1")
    assert worker.statuses(2) + worker.statuses(2, ip="198.51.100.1") == [200, 429, 200, 200]
    assert worker.statuses(2, ip=address(1)) + worker.statuses(1, ip="::2") == [200, 200, 403]


def test_a_dry_run_affects_no_answer_and_no_other_limit(site, serve):
    worker = serve(
        "[limit trial]\nrate = 1/hour\nalgorithm = leaky-bucket\nwait = 1h\nqueue = 1\n"
        "ban = 1h\ndry_run = yes\n[limit real]\nrate = 4/min"
    )
    answers = [worker.ask() for _ in range(5)]
    assert statuses(answers) == [200] * 4 + [429]
    assert [answer.remaining for answer in answers] == [3, 2, 1, 0, 0]
    assert "trial" not in json.dumps([dict(answer.headers) for answer in answers]) + answers[4].text
    assert site.totals("trial")["would_refuse"] == 3
    assert "would refuse addr=192.0.2.1 limit=trial" in site.log


def test_past_max_clients_newcomers_share_buckets_and_nobody_is_evicted(site, serve):
    worker = serve("[limit a]\nrate = 1/hour\nrate.paid = 1/hour", store="max_clients = 5")
    results = [worker.ask(ip=address(number)).status for number in range(250)]
    assert results[:5] == [200] * 5 and 0 < results.count(429) < 100
    assert site.totals("a")["clients"] == 5
    assert [worker.ask(ip=address(number)).status for number in range(5)] == [429] * 5
    assert worker.ask(HTTP_X_API_KEY=add_key(site, "shop", "paid")).status == 200
    assert site.totals("a")["clients"] == 6


def test_show_and_reset_find_a_client_in_overflow(site, serve):
    worker = serve("[limit a]\nper = param:user\nrate = 2/hour", store="max_clients = 1")
    assert worker.ask("/?user=first").status == 200
    assert worker.statuses(3, "/?user=ann") == [200, 200, 429]
    [entry] = site.json("show", "ann")["limits"]
    assert (entry["overflow"], entry["used"]) == (True, 2)
    assert "a (overflow)" in site.run("reset", "ann").stdout
    assert worker.statuses(3, "/?user=ann") == [200, 200, 429]
    [entry] = site.json("show", "ann")["limits"]
    assert (entry["overflow"], entry["used"]) == (False, 2)


def test_no_secret_reaches_the_store_or_the_log(site, serve):
    worker = serve(
        "".join(
            f"[limit {per.split(':')[0]}]\nper = {per}\nrate = 1/min\nrate.paid = 1/min\n"
            "ban = 1h after 2\nrefund = 302\n"
            for per in [
                "client",
                "header:X-Team",
                "cookie:id",
                "param:user",
                "env:TOKEN",
                "fingerprint",
            ]
        )
    )
    key = add_key(site, "shop", "paid")
    for password in ["right", "hush-1", "hush-2", "hush-3", "hush-4"]:
        worker.ask(
            "/?do=login&token=hush-5",
            body=f"user=hush-6&password={password}".encode(),
            HTTP_X_API_KEY=key,
            HTTP_X_TEAM="hush-7",
            HTTP_COOKIE="id=hush-8",
            TOKEN="hush-9",
            HTTP_USER_AGENT="hush-10",
        )
    shown = "".join(site.run(command).stdout for command in ["top", "bans", "status", "metrics"])
    stored = b"".join(path.read_bytes() for path in site.state.iterdir())
    assert "key:shop" in site.log and "hash:" in shown
    for secret in "hush", key[3:]:
        assert secret.encode() not in stored and secret not in site.log + shown


def test_scripts_share_a_limit_with_the_web_app(site, serve):
    worker = serve("[limit a]\nrate = 10/min\n[limit quick]\nmatch = /none\nrate = 1/700ms")
    assert worker.ask().remaining == 9
    results = in_parallel(lambda _: site.run("take", "a", "192.0.2.1", "--cost", 2, status=None), 8)
    assert sorted(done.returncode for done in results) == [0] * 4 + [1] * 4
    assert worker.ask().remaining == 0
    assert "never fit" in site.run("take", "a", "job", "--cost", 11, "--wait", status=1).stderr
    site.run("take", "b", "job", status=64)

    start = time.monotonic()
    for _ in range(2):
        site.run("take", "quick", "job", "--wait")
    assert time.monotonic() - start >= 0.7
    site.database.write_bytes(b"")
    site.state.chmod(0)
    assert "store failed" in site.run("take", "a", "job", status=69).stderr
