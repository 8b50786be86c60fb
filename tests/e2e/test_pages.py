"""The refusal page, the waiting page and our cookies, as browsers meet them."""
import calendar
import contextlib
import http.client
import os
import pty
import re
import subprocess
import textwrap
import time

import pytest

from harness.browser import ALL_ON, KINDS, NEITHER, NO_COOKIES, NO_SCRIPTS, Browser
from harness.servers import CGI_BIN, Server
from harness.site import address
from harness.system import BUILD, SOURCE, need

HTML = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
PAGE = """
    #!/bin/sh
    printf 'Content-Type: text/html\\r\\n\\r\\n'
    cat <<END
    <!doctype html><link rel="icon" href="data:,"><p>Arrived by $REQUEST_METHOD [$HTTP_COOKIE]
    $(head -c "${CONTENT_LENGTH:-0}")
    <form method="post"><textarea name="text"></textarea><button>Save</button></form>
    <p id="far" style="margin: 300vh 0">The part that was linked to
    END
"""
# Strangers have used up their lane at once, and browsers have room in theirs.
LANES = """
    [plan browser]
    cookie = 1d
    [limit pages]
    per = all
    rate = 1/hour
    rate.browser = 100/hour
"""
MOVING = r"""
    map "$request_uri $request_id" $moving {
        "~moving.* (....)(....)" 2001:db8:$1:$2::1;
        default $remote_addr;
    }"""


@pytest.fixture
def browser():
    with contextlib.closing(Browser()) as browser:
        yield browser


def nginx(site):
    """On URLs with "moving" in them, each request has a new address."""
    site.write("cgi-bin/page.cgi", PAGE, 0o755)
    extra = "location /cgi-bin/page.cgi { @INHERIT@ fastcgi_param REMOTE_ADDR $moving; }"
    inherited = re.search(r"(?s){(.*)}", CGI_BIN["nginx"])[1]
    return Server(site, "nginx", http=MOVING, extra=extra.replace("@INHERIT@", inherited))


def url_of(server, host, path):
    return f"http://{host}:{server.port}/cgi-bin/page.cgi/{path}"


def requests_for(site, path):
    """The method and the status of each."""
    log = (site.logs / "access.log").read_text()
    return re.findall(rf'"(\w+) /cgi-bin/page.cgi/{re.escape(path)} HTTP/1.." (\d+)', log)


def cookie_of(answer):
    return answer.headers["Set-Cookie"].split(";")[0]


def test_refusal_pages_in_chromium(site, browser):
    site.configure(LANES)
    server = nginx(site)
    assert server.get("/cgi-bin/page.cgi").status == 200
    plain = {kind: browser.open(url_of(server, f"plain.{kind}", kind)) for kind in KINDS}
    urls = {kind: url_of(server, f"far.{kind}", f"{kind}?a=b#far") for kind in KINDS}
    far = {kind: browser.open(urls[kind]) for kind in KINDS}
    moving = browser.open(url_of(server, f"moving.{ALL_ON}", "moving"))
    five = [browser.open(url_of(server, f"five.{ALL_ON}", "five")) for _ in range(5)]
    colleague = browser.open(url_of(server, f"colleague.{ALL_ON}", "five"))

    for tab in plain[ALL_ON], plain[NO_SCRIPTS], *five, colleague:
        tab.wait_for("Arrived by GET []")
    for kind in NO_SCRIPTS, NEITHER:
        far[kind].press_enter()
    for kind in ALL_ON, NO_SCRIPTS:
        far[kind].wait_to_land_on(urls[kind])
    for kind in NO_COOKIES, NEITHER:
        for tab in plain[kind], far[kind]:
            tab.wait_for("Cookies seem to be off in your browser. Allow them")
        assert requests_for(site, kind) == [("GET", "429")] * 2
        assert far[kind].evaluate("location.href") == urls[kind]
    moving.wait_for("Your network address has changed")
    assert requests_for(site, "moving") == [("GET", "429")] * 2


@pytest.mark.parametrize("program", ["lynx", "w3m"])
def test_a_refusal_reads_well_in_a_text_browser(site, program):
    site.configure("[limit a]\nrate = 1/hour")
    command = [need(program), "-dump", nginx(site).url + "/cgi-bin/page.cgi"]
    first, second = (
        subprocess.run(command, env=site.env, capture_output=True, text=True, timeout=30).stdout
        for _ in range(2)
    )
    assert "Arrived by GET" in first
    assert "Limited to 1 request per hour" in second and "The wait ends at" in second
    assert "{" not in second, "no script or style shows"


def test_a_refused_form_can_be_sent_again(site, browser):
    site.configure("[limit posts]\nmatch = POST /**\nrate = 1/hour")
    server = nginx(site)
    assert server.get("/cgi-bin/page.cgi", b"a=b").status == 200
    tab = browser.open(url_of(server, ALL_ON, "edit"))
    tab.wait_for("Arrived by GET")
    tab.evaluate("document.forms[0].text.value = 'essay', document.forms[0].submit()")
    tab.wait_for("Your form was not sent")
    assert "reload it when the wait is over" in tab.text
    assert re.search(r"The wait ends at \w+ \d+, \d{4}", tab.text), "in the reader's own time"
    site.run("reset", "127.0.0.1")
    tab.driver.refresh()
    tab.wait_for("Arrived by POST [] text=essay")


@pytest.mark.parametrize(
    "limit",
    [
        "rate = 1/hour",
        "rate = 1/hour\nrate.browser = 0",
        "rate = 1/hour\nrate.browser = 9/hour\n[limit b]\nrate = 1/hour",
    ],
)
def test_no_reload_where_the_cookie_cannot_help(site, serve, limit):
    worker = serve(f"[plan browser]\ncookie = 1d\n[limit a]\nban = 1h after 2\n{limit}")
    worker.ask()
    refusal = worker.ask(HTTP_ACCEPT=HTML)
    assert refusal.status == 429 and "Refresh" not in refusal.headers
    assert "location" not in refusal.text and "banned" not in site.log


def test_reloads_end_with_no_cookie_no_referrer_and_no_fixed_address(serve):
    worker = serve(LANES)
    worker.ask()
    pages = [worker.ask(ip=address(number), HTTP_ACCEPT=HTML) for number in range(9)]
    assert ["Refresh" in page.headers for page in pages] == [True] * 8 + [False]
    assert "has stopped reloading" in pages[-1].text
    # Many newcomers at one URL are not taken for one that loops, since their cookies come back.
    assert worker.ask(ip=address(8), HTTP_COOKIE=cookie_of(pages[-1])).status == 200
    assert "Refresh" in worker.ask(ip=address(9), HTTP_ACCEPT=HTML).headers


def test_a_long_wait_is_told_closely_and_by_the_clock(serve):
    worker = serve("[limit a]\nrate = 1/73h")
    worker.ask()
    page = worker.ask(HTTP_ACCEPT=HTML).text
    assert "Try again in 3 days 1 hour." in page
    told = time.strptime(re.search("<time>(.*) UTC</time>", page)[1], "%Y-%m-%d %H:%M:%S")
    assert calendar.timegm(told) == pytest.approx(time.time() + 73 * 3600, abs=30)


def test_a_site_s_own_page_reloads_and_can_advise(site, serve):
    site.write("no.html", "<p>Ours. {{retry_at}}: {{advice}}")
    worker = serve("[server]\nrefusal_html = no.html\n" + textwrap.dedent(LANES))
    worker.ask()
    page = worker.ask(HTTP_ACCEPT=HTML)
    assert page.headers["Refresh"] == "1" and "location.replace" in page.text
    assert re.fullmatch(
        r"<p>Ours. \S+ \S+ UTC: Your form was not sent[^<]*",
        worker.ask(body=b"a=b", HTTP_ACCEPT=HTML).text,
    )


def test_the_demo_leaves_a_full_quota():
    need("lighttpd")
    screen, terminal = pty.openpty()  # it stays only for a person at a terminal
    command = ["sh", SOURCE / "etc/demo/run", BUILD / "fcgilimit"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal) as demo, open(screen) as lines:
        os.close(terminal)
        try:
            port = next(line for line in lines if "The guestbook: " in line).split(":")[-1]
            connection = http.client.HTTPConnection("127.0.0.1", int(port.strip("/\n")), timeout=9)
            for path in "/favicon.ico", "/":
                connection.request("GET", path)
                answer = connection.getresponse()
                body = answer.read()
            connection.close()
        finally:
            demo.terminate()
    assert b"my guestbook" in body and answer.headers["X-RateLimit-Remaining"] == "2"


def test_apps_do_not_see_our_cookies(serve):
    worker = serve("")
    for sent, seen in {
        "fcgilimit=1": None,
        "fcgilimit=1; fcgilimit-pass=2;  a=1": "a=1",
        'a = "x,y";fcgilimit_browser=1;b;; c=fcgilimit=1': 'a = "x,y";b;; c=fcgilimit=1',
        "a=1, fcgilimit=2, b=3; fcgilimit_x=4": "a=1, b=3",
        "fcgilimited=1; my_fcgilimit=2; a=1,fcgilimit=3": ...,
    }.items():
        env = worker.ask("/?do=env", HTTP_COOKIE=sent).env
        assert env.get("HTTP_COOKIE") == (sent if seen is ... else seen)
