"""Who is counted, at what cost, and that the count is exact."""
import json
import time

import pytest

from harness.site import address, in_parallel, statuses
from harness.system import until

ALGORITHMS = ["sliding-log", "fixed-window", "sliding-counter", "token-bucket"]
PROXIED = "[server]\ntrusted_proxies = 10.0.0.0/8\n[limit a]\nrate = 1/min\n"


def forwarded(worker, *values, peer="10.0.0.1", param="HTTP_X_FORWARDED_FOR"):
    return [worker.ask(ip=peer, **{param: value}).status for value in values]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_four_processes_allow_exactly_the_limit_and_remember_it(site, algorithm):
    site.configure(f"[limit a]\nrate = 100/9years\nalgorithm = {algorithm}")
    workers = [site.serve() for _ in range(4)]
    answers = in_parallel(lambda number: workers[number % 4].ask(), 400, threads=100)
    assert sorted(statuses(answers)) == [200] * 100 + [429] * 300
    assert sorted(answer.remaining for answer in answers if answer.status == 200) == list(
        range(100)
    )
    assert len(site.runs()) == 100
    assert [worker.stop() for worker in workers] == [0] * 4
    assert site.serve().ask().status == 429


def test_sixty_an_hour_from_four_processes(site):
    site.configure("[limit a]\nrate = 60/hour")
    workers = [site.serve() for _ in range(4)]
    answers = in_parallel(lambda number: workers[number % 4].ask(), 200)
    assert sorted(statuses(answers)) == [200] * 60 + [429] * 140


def test_a_proxy_forwards_ports(serve):
    assert forwarded(
        serve(PROXIED), "192.0.2.1:1000", "192.0.2.1:1001", "192.0.2.2:1000", "[2001:db8::1]:443"
    ) == [200, 429, 200, 200]


def test_only_what_a_trusted_proxy_wrote_is_believed(serve):
    worker = serve(PROXIED)
    assert forwarded(
        worker, "198.51.100.1, 192.0.2.9", "198.51.100.2, 192.0.2.9", "192.0.2.9, 10.1.1.1"
    ) == [200, 429, 429]
    assert forwarded(worker, "198.51.100.3", "198.51.100.4", peer="203.0.113.1") == [200, 429]


def test_an_unclear_forwarding_header_shares_one_bucket_with_no_exemption(site, serve):
    worker = serve(PROXIED.replace("[limit", "exempt = 192.0.2.1 10.0.0.1\n[limit"))
    assert forwarded(worker, "192.0.2.1", "192.0.2.1") == [200, 200]
    assert forwarded(worker, None, "nonsense", ["192.0.2.1", "192.0.2.1"]) == [200, 429, 429]
    assert "addr=" not in site.log


def test_the_forwarded_header(serve):
    worker = serve(PROXIED.replace("[limit", "forwarded_header = Forwarded\n[limit"))
    assert forwarded(
        worker,
        'for="[2001:db8::1]:1";proto=https',
        'for=192.0.2.1, For="[2001:db8::2]"',
        "for=192.0.2.1",
        param="HTTP_FORWARDED",
    ) == [200, 429, 200]


def test_an_untrusted_private_proxy_gets_one_hint(site, serve):
    forwarded(serve("[limit a]\nrate = 9/min"), "192.0.2.1", "192.0.2.2")
    assert site.log.count("trusted_proxies") == 1


@pytest.mark.parametrize(
    "per, addresses, expected",
    [
        ("client", ["::ffff:192.0.2.1", "::ffff:198.51.100.1", "192.0.2.1"], [200, 200, 429]),
        ("ip", ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"], [200, 429, 200]),
        ("net", ["192.0.2.1", "192.0.2.200", "198.51.100.1"], [200, 429, 200]),
        ("net", ["2001:db8::1", "2001:db8:0:1::1", "2001:db8:1::1"], [200, 429, 200]),
        ("all", ["192.0.2.1", "198.51.100.1"], [200, 429]),
    ],
)
def test_addresses(serve, per, addresses, expected):
    worker = serve(f"[limit a]\nrate = 1/min\nper = {per}")
    assert [worker.ask(ip=ip).status for ip in addresses] == expected


def test_neither_a_respelling_nor_a_rewrite_escapes(serve):
    worker = serve("[limit a]\nmatch = /a/login\nrate = 1/min")
    assert worker.ask("/a/login").status == 200
    for url in [
        "/a//login",
        "/a/./login",
        "/a/%6cogin",
        "/A/Login/",
        "/b/../a/login/x",
        "http://example.org/a/login?x",
    ]:
        assert worker.ask(url, SCRIPT_NAME="/index.cgi").status == 429, url
    assert worker.ask("/pretty", SCRIPT_NAME="/a", PATH_INFO="/login").status == 429
    assert worker.ask("/a/loginx").status == 200


def test_a_cost_that_can_never_fit(serve):
    worker = serve("[limit a]\nrate = 10/min\ncost = 5\ncost = 100 /big\ncost = 0 /free")
    first, big, second = worker.ask(), worker.ask("/big"), worker.ask()
    assert statuses([first, big, second]) == [200, 429, 200]
    assert "Retry-After" not in big.headers and "never fit" in big.json["detail"]
    assert (worker.ask().status, worker.ask("/free").status) == (429, 200)


def test_a_field_in_the_body_counts_and_the_app_still_gets_the_body(serve):
    worker = serve("[limit a]\nmatch = /?a=snapshot\nrate = 1/min")
    assert worker.ask("/?do=echo", body=b"p=1&a=snapshot").body == b"p=1&a=snapshot"
    assert worker.ask(body=b"a=snapshot").status == 429
    assert worker.ask(body=b"a=log").status == 200
    assert worker.ask(body=b"a=log&x=" + b"x" * 70_000).status == 429


def test_a_repeated_field_is_no_way_into_an_exception(serve):
    worker = serve("[limit a]\nexcept = /w?title=Login\nrate = 1/min")
    assert worker.statuses(2, "/w?title=Login") == [200, 200]
    assert worker.statuses(2, "/w?title=Login&title=Costly") == [200, 429]


def test_a_leaky_bucket_really_delays(site, serve):
    worker = serve("[limit a]\nrate = 2/s\nalgorithm = leaky-bucket\nqueue = 3")
    start = time.monotonic()
    results = in_parallel(lambda _: (worker.ask().status, time.monotonic() - start), 6)
    passed = sorted(elapsed for status, elapsed in results if status == 200)
    assert len(passed) == 4
    assert all(elapsed >= place * 0.5 - 0.002 for place, elapsed in enumerate(passed))
    assert site.totals("a")["delayed"] == 3


def test_a_leaky_bucket_keeps_its_pace_when_waiters_are_dropped(site, serve):
    worker = serve(
        "[server]\nmax_waiting = 8\n"
        "[limit a]\nper = all\nrate = 5/s\nalgorithm = leaky-bucket\nqueue = 100"
    )

    def ask(ip):
        return worker.ask(ip=ip, FCGILIMIT_MODE="auth").status, time.monotonic()

    requests = [site.background.submit(ask, "198.51.100.1") for _ in range(10)]
    until(lambda: site.json("status")["waiting"] >= 6)
    for number in range(8):
        requests.append(site.background.submit(ask, address(number)))
        time.sleep(0.02)
    started = sorted(at for status, at in (each.result() for each in requests) if status == 200)
    assert 9 <= len(started) < 18
    assert all(fifth - first > 0.5 for first, fifth in zip(started, started[4:]))


def test_usage_survives_a_reload_and_a_restart(site, serve):
    worker = serve("[limit a]\nrate = 3/hour")
    assert worker.statuses(3) == [200] * 3
    site.configure("[limit other]\nrate = 9/s\n[limit a]\nrate = 3/hour")
    until(lambda: "other" in worker.ask(ip=address(1)).headers["RateLimit"])
    assert worker.ask().status == 429
    worker.stop()
    assert site.serve().ask().status == 429


def test_a_bucket_that_is_cut_while_in_use(site, serve):
    bucket = "[limit a]\nalgorithm = token-bucket\nrate = 1/hour\nburst = {}"
    worker = serve(bucket.format(20))
    assert worker.ask().remaining == 19
    site.configure(bucket.format(10))
    until(lambda: worker.ask(ip=address(1)).headers["X-RateLimit-Limit"] == "10")
    assert worker.ask().remaining == 8


def replayed(site, config, seconds):
    site.configure(config)
    line = '192.0.2.1 - - [02/Jan/2027:15:{:02.0f}:{:06.3f} +0000] "GET / HTTP/1.1" 200 5\n'
    site.write("access.log", "".join(line.format(*divmod(at, 60)) for at in seconds))
    lines = site.run("replay", "--each", site.folder / "access.log").stdout.splitlines()
    assert not list(site.state.iterdir())
    return [json.loads(line) for line in lines]


def test_replay_tells_a_truthful_retry(site):
    assert replayed(site, "[limit api]\nrate = 1/10s", [10.6, 0, 9.6]) == [
        {
            "line": 2,
            "allowed": True,
            "limit": "api",
            "remaining": 0,
            "retry_after": 0,
            "delay_ms": 0,
        },
        {
            "line": 3,
            "allowed": False,
            "limit": "api",
            "remaining": 0,
            "retry_after": 1,
            "delay_ms": 0,
        },
        {
            "line": 1,
            "allowed": True,
            "limit": "api",
            "remaining": 0,
            "retry_after": 0,
            "delay_ms": 0,
        },
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_refused_request_uses_up_nothing(site, order):
    limits = ["[limit minute]\nrate = 2/min\n", "[limit hour]\nrate = 5/hour\n"][::order]
    lines = replayed(site, "".join(limits), [0] * 10 + [61, 61, 200, 200])
    assert [line["line"] for line in lines if line["allowed"]] == [1, 2, 11, 12, 13]


@pytest.mark.parametrize(
    "config, seconds, passed",
    [
        ("rate = 10/10min", range(0, 1200, 30), 20),
        ("rate = 100/min", [59] * 100 + [61] * 100, 100),
        ("rate = 100/min\nalgorithm = fixed-window", [59] * 100 + [61] * 100, 200),
        ("rate = 100/min\nalgorithm = sliding-counter", [0] * 84 + [75] * 38, 84 + 37),
        ("rate = 10/s\nalgorithm = token-bucket\nburst = 100", [0] * 50 + [1] * 60 + [2] * 15, 120),
        ("rate = 1000/min\ncost = 100", [0] * 11, 10),
    ],
)
def test_replayed_values(site, config, seconds, passed):
    assert (
        sum(line["allowed"] for line in replayed(site, "[limit a]\n" + config, seconds)) == passed
    )
