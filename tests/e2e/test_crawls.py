"""Under a crawl, the shipped config keeps serving whatever is not being crawled."""
import os

import pytest

from harness.crawl import APP, BROWSER, SHIPPED_LIMITS, ask, crawl, crawl_of_log, slow_site
from harness.servers import FASTCGI, Server
from harness.site import address, in_parallel, statuses, with_free_memory
from harness.system import until


def is_turned_away(answer):
    return answer.status == 503 and int(answer.headers["Retry-After"]) > 1


@pytest.mark.parametrize("snippet", FASTCGI)
def test_light_flows_get_through(site, snippet):
    server = Server(slow_site(site), snippet)
    site.write("www/static.txt", "static")
    browser = {"Accept": BROWSER}
    linked = {**browser, "Referer": server.url + APP}
    with crawl_of_log(site, server) as seen:
        for client in range(2, 7):
            assert "GET" in server.get(APP, headers=browser, client=client).text
            assert "GET" in server.get(APP + "/feed", client=client).text
            assert "GET" in server.get(APP + "/log/1", client=client).text
            assert "GET" in server.get(APP + "/log/1", headers=linked, client=client).text
            assert "POST" in server.get(APP + "/log/1", b"a=1", browser, client=client).text
            assert server.get("/static.txt").text == "static"
        assert "Under pressure since" in site.run("status").stdout
        until(lambda: is_turned_away(server.get(APP + "/log/1000000", headers=browser)))
    assert set(seen) == {200, 503}
    assert "bucket=all reason=overflow" in site.log


def test_users_get_the_crawled_kind_of_page_and_only_browsers_get_html(site):
    worker = slow_site(site).serve()
    user = {"REMOTE_USER": "ann", "AUTH_TYPE": "Basic", "accept": "*/*"}
    with crawl_of_log(site, accept="*/*"):
        assert statuses(ask(worker, f"/log/{n}", **user) for n in range(5)) == [200] * 5
        assert ask(worker, "", accept="*/*", REQUEST_URI="/robots.txt").status == 200
        answers = in_parallel(lambda n: ask(worker, f"/log/x{n}", "*/*", ip=address(n)), 20)
    refusals = [answer for answer in answers if answer.status != 200]
    assert refusals and all(map(is_turned_away, refusals))
    assert all(answer.json["status"] == 503 for answer in refusals)
    assert not any(answer.headers["Set-Cookie"] for answer in answers)


def test_a_pages_images_take_their_turn_in_a_crawl_of_images(site):
    worker = slow_site(site).serve()

    def several_are_served():
        """Most are turned away as the crawl's are. Those that get a place must not starve."""
        asked = [site.background.submit(ask, worker, f"/log/i{n}", "image/*") for n in range(6)]
        return statuses(request.result(20) for request in asked).count(200) > 1

    with crawl_of_log(site, accept="image/*"):
        until(several_are_served)


def test_a_crowd_that_comes_once_is_all_served(site):
    worker = slow_site(site).serve()
    answers = in_parallel(lambda n: ask(worker, "/log/shared", ip=address(n)), 60, 60)
    assert statuses(answers) == [200] * 60 and not site.json("status")["under_pressure"]


def test_invented_urls_share_one_flow(site):
    worker = slow_site(site).serve()
    with crawl(site, lambda n: ask(worker, f"/x{n}/log/?y{n}=1", ip=address(n))):
        assert statuses(ask(worker, "", ip=address(9000 + n)) for n in range(5)) == [200] * 5


def test_a_flow_that_overflows_runs_at_the_lowest_priority(site):
    """The worker is shown so little memory that it runs one program at a time."""
    site.write(
        "cgi-bin/app.php",
        """#!/usr/bin/perl
        1 while $ENV{REQUEST_URI} =~ /teach/ && (times)[0] < 0.3;
        select $x, $x, $x, 0.1;
        print "\\n", getpriority(0, 0);""",
        0o755,
    )
    worker = site.configure(SHIPPED_LIMITS).serve(through=with_free_memory(site, 1))
    usual = str(os.getpriority(os.PRIO_PROCESS, 0))
    assert ask(worker, "/log/teach").text == usual
    seen = []

    def crawler(number):
        seen.append(ask(worker, f"/log/{number}", ip=address(number)))
        return seen[-1]

    with crawl(site, crawler):
        until(lambda: any(answer.text == "19" for answer in list(seen)))
        assert ask(worker, "/log/1", REMOTE_USER="ann", AUTH_TYPE="Basic").text == usual


def test_a_number_of_slots_is_shared_by_flow_and_keeps_its_answers(site):
    slow_site(site, "[limit one]\ninstead_of = workers\nper = all\nconcurrent = 1\nqueue = 25")
    worker = site.serve()
    asked = [site.background.submit(ask, worker, f"/log/{n}", ip=address(n)) for n in range(60)]
    until(lambda: any(request.done() and request.result().status == 429 for request in asked))
    assert ask(worker, "/feed", "*/*").status == 200
    assert sum(not request.done() for request in asked) >= 8
    answers = [request.result() for request in asked]
    assert set(statuses(answers)) == {200, 429}
    assert not any(answer.headers["Set-Cookie"] for answer in answers)
    assert not site.json("status")["under_pressure"]


def test_a_dry_run_counts_what_would_overflow_and_serves_it_all(site):
    slow_site(site, "dry_run = yes")
    worker = site.serve()
    with crawl(site, lambda n: ask(worker, f"/log/{n}", ip=address(n)), rate=30) as seen:
        until(lambda: site.totals("workers")["would_refuse"] > 0)
    assert set(seen) == {200}
    assert "shared bucket would refuse limit=workers bucket=all reason=overflow" in site.log
