"""Search engines and plans' hosts, verified against a stub DNS server."""
import concurrent.futures
import time

import pytest

from harness.crawl import ask, crawl_of_log, slow_site
from harness.resolver import GOOGLEBOT, Resolver
from harness.servers import Server
from harness.site import address, in_parallel
from harness.system import until

SLOTS = "[limit workers]\nper = all\nconcurrent = 64\n"
ALWAYS = "[server]\nverify_engines = always\ntrusted_proxies = 10.0.0.1\n" + SLOTS
# Only the verified get 200, and nobody else runs a program.
ONLY_ROBOTS = """
    [plan robots]
    hosts = googlebot.com
    hosts = *.Crawl.Example.org.
    [limit door]
    rate = 0
    rate.robots = unlimited
"""
REAL, NAME = "192.0.2.1", "crawl-1.googlebot.com"
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0 Safari/537.36"


@pytest.fixture
def resolver(site):
    with Resolver(site) as stub:
        stub.add(REAL, NAME)
        yield stub.confine()


def claim(worker, ip=REAL, agent=GOOGLEBOT, **params):
    return worker.ask(ip=ip, HTTP_USER_AGENT=agent, **params).status


def verified(site, ip=REAL, agent=GOOGLEBOT):
    return site.json("explain", "--ip", ip, "-H", f"User-Agent: {agent}", "/")["verified"]


def test_the_four_engines_are_verified(site, resolver, serve):
    worker = serve(ALWAYS)
    yandex = "Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)"
    engines = [
        ("2001:db8::1", GOOGLEBOT, "googlebot.com"),
        ("192.0.2.2", "Mozilla/5.0 (compatible; bingbot/2.0)", "search.msn.com"),
        ("192.0.2.3", BROWSER + " (Applebot/0.1)", "applebot.apple.com"),
        ("192.0.2.4", yandex, "yandex.ru"),
        ("192.0.2.5", yandex, "yandex.com"),
        ("2001:db8::6", yandex, "yandex.net"),
    ]
    for ip, agent, domain in engines:
        resolver.add(ip, f"Spider-1.{domain.upper()}")
        assert claim(worker, "10.0.0.1", agent, HTTP_X_FORWARDED_FOR=ip) == 200
        assert verified(site, ip, agent) == domain
    assert claim(worker, "2001:db8::2") == 200
    assert verified(site, "2001:db8::2") is None, "it only shares the /64"
    for agent in (BROWSER, "SomeOtherBot/1.0", "x" * 5000):
        assert claim(worker, agent=agent) == 200
    assert resolver.lookups() == len(engines) + 1


def test_a_false_claim_fails_and_each_answer_is_kept(resolver, serve):
    worker = serve(ONLY_ROBOTS)
    resolver.add("198.51.100.1", NAME, forward=False)
    resolver.add("198.51.100.2", "gone.googlebot.com", forward=False)
    resolver.add("2001:db8::3", NAME, forward=False)
    strangers = ["notgooglebot.com", "googlebot.com.example.net", "proxy.google.com", "example.org"]
    for number, name in enumerate(strangers):
        resolver.add(f"203.0.113.{number}", name)
    resolver.fails = lambda name: name.startswith("9.")
    false = ["198.51.100.1", "198.51.100.2", "2001:db8::3", "198.51.100.4", "198.51.100.9"]
    false += [f"203.0.113.{number}" for number in range(len(strangers))]
    for _ in range(2):
        assert [claim(worker, ip) for ip in [REAL, *false]] == [200] + [403] * len(false)
        assert [resolver.lookups(ip) for ip in [REAL, *false[:4], *false[5:]]] == [1] * len(false)
    assert not set(strangers) & set(resolver.queries)
    assert worker.site.log.count("no answer about") == 1
    assert "no answer about 198.51.100.9" in worker.site.log


def test_a_plan_has_the_robots_that_claim_its_hosts(site, resolver, serve):
    worker = serve(ONLY_ROBOTS)
    assert '"spider" or "example.org"' in site.run("check").stdout
    for number, agent in enumerate(["A-Bot", "a crawler", "Spider", "x (+https://EXAMPLE.org/)"]):
        ip = f"198.51.100.{number}"
        resolver.add(ip, f"n{number}.crawl.example.org")
        assert claim(worker, ip, BROWSER) == 403 and resolver.lookups(ip) == 0
        assert "RATELIMIT_PLAN=robots" in worker.ask("/?do=env", ip, HTTP_USER_AGENT=agent).text

    resolver.add("203.0.113.1", "a.example.net")
    assert claim(worker, "203.0.113.1") == 403
    site.configure(ONLY_ROBOTS.replace("googlebot.com", "example.net"))
    until(lambda: claim(worker, "203.0.113.1") == 200)
    assert claim(worker) == 403, "an engine is in no plan that does not name it"


@pytest.mark.parametrize(
    "config",
    [
        SLOTS,
        "[server]\nverify_engines = no\n" + SLOTS,
        ALWAYS.replace("trusted_proxies = 10.0.0.1", f"exempt = {REAL}"),
        "[plan other]\nprogram = other.cgi\nhosts = googlebot.com\n" + SLOTS,
    ],
    ids=["quiet", "no", "exempt", "another program"],
)
def test_no_lookup_is_made_that_is_not_needed(resolver, serve, config):
    assert claim(serve(config)) == 200
    assert resolver.queries == []


def test_in_a_crawl_an_engine_gets_the_crawled_pages_and_its_mimics_do_not(site, resolver):
    worker = slow_site(site).serve()

    def page(number, ip=REAL, **params):
        return ask(worker, f"/log/e{number}", ip=ip, HTTP_USER_AGENT=GOOGLEBOT, **params).status

    assert page(0) == 200 and resolver.lookups() == 0
    with crawl_of_log(site):
        assert [page(number) for number in range(5)] == [200] * 5
        assert 503 in [page(number, "198.51.100.1") for number in range(5, 15)]
        page(15, "198.51.100.2", HTTP_COOKIE="fcgilimit=1")
    assert [resolver.lookups(ip) for ip in (REAL, "198.51.100.1", "198.51.100.2")] == [1, 1, 0]


def test_commands_make_no_lookup(site, resolver):
    site.configure(ONLY_ROBOTS)
    line = f'{REAL} - - [01/Jan/2027:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "{GOOGLEBOT}"\n'
    site.run("replay", site.write("access.log", line))
    site.run("take", "door", REAL, status=None)
    explain = ["explain", "--ip", REAL, "-H", f"User-Agent: {GOOGLEBOT}", "/"]
    assert "is not verified" in site.run(*explain).stdout
    assert resolver.queries == []
    assert site.plain(ip=REAL, HTTP_USER_AGENT=GOOGLEBOT).status == 200
    assert "in plan robots.\nThe DNS has verified" in site.run(*explain).stdout


@pytest.mark.parametrize("way", ["apache-fcgid", "lighttpd-cgi"])
def test_the_first_request_is_verified_under_a_web_server(site, resolver, way):
    resolver.add("127.0.0.2", NAME)
    site.configure(ONLY_ROBOTS)
    server = Server(site, way)
    answers = [
        server.get("/cgi-bin/probe.cgi", headers={"User-Agent": GOOGLEBOT}, client=client).status
        for client in (2, 3, 2, 3)
    ]
    assert answers == [200, 403, 200, 403] and resolver.lookups() == 2


def test_requests_from_one_address_share_a_lookup(resolver, serve):
    worker = serve(ONLY_ROBOTS)
    resolver.holds = lambda name: True
    first = [worker.ask_later(ip=REAL, HTTP_USER_AGENT=GOOGLEBOT) for _ in range(5)]
    # There are four places for new addresses, so the fifth is the first to be answered.
    assert next(concurrent.futures.as_completed(first)).result().status == 403
    resolver.release()
    until(lambda: claim(worker) == 200)
    assert resolver.lookups() == 1


def test_a_silent_resolver_holds_up_few_and_not_the_end(site, resolver, serve):
    worker = serve(ONLY_ROBOTS)
    resolver.add("66.249.66.1", NAME)
    resolver.holds = lambda name: name.endswith(".ip6.arpa")
    plain = site.background.submit(site.plain, ip=address(999), HTTP_USER_AGENT=GOOGLEBOT)
    until(resolver.lookups)
    assert set(in_parallel(lambda n: claim(worker, address(n)), 40)) == {403}
    assert plain.result().status == 403
    assert 4 <= resolver.lookups() <= 5, "the plain CGI's slot is free once it has gone"
    assert site.plain(ip=address(999), HTTP_USER_AGENT=GOOGLEBOT).status == 403
    assert resolver.lookups(address(999)) == 1
    assert claim(worker, "66.249.66.1") == 200
    worker.process.terminate()
    assert worker.process.wait(10) == 0, "the lookups would take 30 s"


def test_a_late_answer_counts_and_may_outlast_its_store(site, resolver, serve):
    worker = serve(ONLY_ROBOTS)
    resolver.holds = lambda name: True
    assert claim(worker) == 403
    site.configure(ONLY_ROBOTS, store="timeout = 2s")
    until(lambda: "reloaded" in site.log)
    resolver.release()
    until(lambda: claim(worker) == 200)
    assert resolver.lookups() == 1


def test_a_flood_of_false_claims_leaves_room_for_true_ones(resolver, serve):
    worker = serve(ONLY_ROBOTS)
    assert claim(worker) == 200
    true = {500: "192.0.2.77", 700: "66.249.66.1", 900: REAL}
    for ip in true.values():
        resolver.add(ip, NAME)
    started = time.monotonic()
    answers = in_parallel(lambda n: claim(worker, true.get(n, address(n))), 1000, threads=8)
    assert [n for n, status in enumerate(answers) if status == 200] == list(true)
    assert resolver.lookups() <= 24 + 5 * (time.monotonic() - started)
    assert resolver.lookups(REAL) == 1


@pytest.mark.parametrize(
    "config, complaint",
    [
        ("[server]\nverify_engines = no\n" + ONLY_ROBOTS, "hosts needs lookups"),
        ("[server]\nverify_engines = always\n", "does nothing without a limit that has concurrent"),
        ("[server]\nverify_engines = yes\n", "expected under-pressure, always or no"),
        ("[plan a]\nhosts = example.org 192.0.2.1\n", '"192.0.2.1" is not a domain'),
    ],
)
def test_a_setting_that_would_do_nothing_is_an_error(site, config, complaint):
    assert complaint in site.configure(config).run("check", status=78).stderr
