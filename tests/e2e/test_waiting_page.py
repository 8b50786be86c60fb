"""The waiting page and its button, while a crawl makes the pages under /log/ overflow."""
import contextlib
import itertools
import os
import pty
import re
import subprocess

import pytest

from harness.browser import KINDS, NEITHER, NO_COOKIES, NO_SCRIPTS, Browser
from harness.crawl import APP, BROWSER, ask, crawl_of_log, slow_site
from harness.servers import FASTCGI, PLAIN, Server
from harness.site import FORM, address, statuses
from harness.system import need, until

BUSY = "This site is busy"
NAVIGATION = {"Accept": BROWSER}
OWN_LINK = {"HTTP_HOST": "a.test", "HTTP_REFERER": "http://a.test/"}
NUMBERS = itertools.count(2)


def waiting_page(get):
    """A stranger gets in by luck now and then."""
    return next(page for page in map(get, itertools.islice(NUMBERS, 50)) if page.status == 503)


def form_of(page):
    return "=".join(re.search(r'name="(.*?)" value="(.*?)"', page.text).groups()).encode()


def cookie_of(answer):
    return answer.headers["Set-Cookie"].split(";")[0]


def press(server, url, page):
    headers = {**NAVIGATION, "Content-Type": FORM, "Cookie": cookie_of(page)}
    return server.get(url, form_of(page), headers)


@pytest.mark.parametrize("snippet", FASTCGI + PLAIN)
def test_the_button_gets_a_person_in(site, snippet):
    server = Server(slow_site(site), snippet)
    with crawl_of_log(site, server):
        page = waiting_page(lambda n: server.get(f"{APP}/log/p{n}", headers=NAVIGATION))
        assert BUSY in page.text and "no-store" in page.headers["Cache-Control"]
        assert int(page.headers["Retry-After"]) > 0
        assert press(server, f"{APP}/log/a%20b", page).headers["Location"] == "./a%20b"
        pressed = press(server, f"{APP}/log/1?a=%2F;b", page)
        assert (pressed.status, pressed.headers["Location"]) == (303, "?a=%2F;b")
        headers = {**NAVIGATION, "Cookie": f"{cookie_of(pressed)}; own=1"}
        for number in range(2, 6):
            text = server.get(f"{APP}/log/{number}", headers=headers, client=number).text
            assert f"GET {APP}/log/{number} own=1<" in text
    assert cookie_of(pressed).split("=")[1] not in site.log


def test_in_chromium(site):
    server = Server(slow_site(site), "nginx")

    def meet(kind, words, fragment):
        for number in itertools.islice(NUMBERS, 20):
            url = f"http://t{number}.{kind}:{server.port}{APP}/log/t{number}?a=b{fragment}"
            tab = browser.open(url)
            until(lambda: words in tab.text or "GET" in tab.text)
            if words in tab.text:
                return tab, url
        pytest.fail(f"never saw: {words}")

    with contextlib.closing(Browser()) as browser, crawl_of_log(site, server, "?a=b"):
        far = {kind: meet(kind, BUSY, "#far") for kind in KINDS if kind != NO_COOKIES}
        plain, _ = meet(NO_SCRIPTS, BUSY, "")
        for kind in NO_SCRIPTS, NEITHER:  # at a fragment, only a script can reload
            far[kind][0].press_enter()
        for tab, url in far.values():
            tab.wait_to_land_on(url)
        plain.wait_for(f"GET {APP}/log/")
        # With no cookie a reload passes for a link on the site, unless that is crawled too.
        with crawl_of_log(site, server, "?a=b", **OWN_LINK) as seen:
            until(lambda: seen[503])
            tab, url = meet(NO_COOKIES, "Cookies seem to be off", "#far")
            assert not tab.evaluate("document.querySelector('[http-equiv]')")
            tab.press_enter()
            tab.wait_to_land_on(url)


def test_the_page_after_a_form_is_no_reload(site):
    worker = slow_site(site).serve()

    def after_form(number):
        url = f"/log/f{number}"
        return ask(worker, url, HTTP_HOST="a.test", HTTP_REFERER=f"http://a.test{APP}{url}")

    with crawl_of_log(site):
        assert statuses(map(after_form, range(5))) == [200] * 5
    with crawl_of_log(site, **OWN_LINK) as seen:
        until(lambda: seen[503])
        page = waiting_page(lambda number: after_form(number + 5))
    assert "Cookies" not in page.text and "refresh" in page.text


def test_in_w3m(site):
    server = Server(slow_site(site), "nginx")
    log = site.logs / "access.log"

    def gets_in_by_the_button():
        url = f"{APP}/log/w{next(NUMBERS)}?a=b&c=d"
        screen, terminal = pty.openpty()
        command = [*"timeout --foreground 30".split(), need("w3m"), "-cookie", server.url + url]
        env = {**site.env, "TERM": "xterm"}
        with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=env):
            os.close(terminal)
            with open(screen, "r+b", buffering=0) as tty, contextlib.suppress(OSError):
                until(lambda: b"Viewing" in tty.read(65536))
                tty.write(b"\t\nQ")
                while tty.read(65536):
                    pass
        asked = re.findall(rf'"(\w+) {re.escape(url)} HTTP/1.." (\d+)', log.read_text())
        assert asked in ([("GET", "200")], [("GET", "503"), ("POST", "303"), ("GET", "200")])
        return len(asked) == 3

    with crawl_of_log(site, server, "?a=b&c=d"):
        until(gets_in_by_the_button, patience=30)


def test_in_lynx(site):
    server = Server(slow_site(site), "lighttpd")
    saved = site.scratch / "page.txt"
    # To the last link, which is the button; press it; and save what comes.
    keys = ["<tab>", "^J", "p", "^J", "^U", *str(saved), "^J", "Q"]
    script = site.write("keys", "".join(f"key {key}\n" for key in keys))

    def browse(*options):
        command = [need("lynx"), "-accept_all_cookies", "-nopause", *options]
        url = f"{server.url}{APP}/log/l{next(NUMBERS)}"
        env = {**site.env, "TERM": "vt100"}
        return subprocess.run([*command, url], env=env, capture_output=True, timeout=30).stdout

    def gets_in_by_the_button():
        saved.unlink(missing_ok=True)
        saw_the_page = b"Continue" in browse(f"-cmd_script={script}")
        return saw_the_page and f"GET {APP}/log/l" in saved.read_text()

    with crawl_of_log(site, server):
        until(gets_in_by_the_button, patience=30)
    until(lambda: re.search(r'"POST \S+ HTTP/1.." 303', (site.logs / "access.log").read_text()))


def test_behind_a_proxy_that_caches_all_that_it_can(site):
    origin = Server(slow_site(site), "lighttpd")
    proxy = Server(
        site,
        family="nginx",
        http=f"proxy_cache_path {site.make_folder('cache')} keys_zone=all:1m;",
        extra=f"""location /mirror/ {{
            proxy_pass {origin.url}/cgi-bin/;
            proxy_cache all;
            proxy_cache_valid any 1h;
            proxy_ignore_headers Cache-Control Set-Cookie;
        }}""",
    )
    with crawl_of_log(site, origin):
        page = waiting_page(lambda n: proxy.get(f"/mirror/app.php/log/c{n}", headers=NAVIGATION))
        url = f"/mirror/app.php/log/c{next(NUMBERS) - 1}"
        pressed = press(proxy, url, page)
        assert pressed.headers["Location"] == "./" + url.split("/")[-1]
        assert "GET" in proxy.get(url, headers={**NAVIGATION, "Cookie": cookie_of(pressed)}).text
        assert "Set-Cookie" not in proxy.get(url, headers=NAVIGATION).headers


def test_a_shared_cookie_soon_counts_for_nothing_and_others_still_do(site):
    worker = slow_site(site).serve()

    def get_pass():
        page = waiting_page(lambda n: ask(worker, f"/log/s{n}", ip=address(n)))
        return cookie_of(ask(worker, "/log/1", body=form_of(page), HTTP_COOKIE=cookie_of(page)))

    with crawl_of_log(site):
        shared, own = get_pass(), get_pass()
    with crawl_of_log(site, HTTP_COOKIE=shared) as seen:
        until(lambda: seen[503] > 50)
        assert statuses(ask(worker, f"/log/{n}", HTTP_COOKIE=own) for n in range(5)) == [200] * 5


def test_a_site_with_room_sets_no_cookie_and_a_late_press_does_no_harm(site):
    worker = slow_site(site).serve()
    assert not any(ask(worker, f"/{n}", ip=address(n)).headers["Set-Cookie"] for n in range(20))
    stale = ask(worker, "/edit", body=b"fcgilimit-press=" + b"0" * 45)
    assert (stale.status, stale.headers["Set-Cookie"]) == (303, None)
    assert "POST" in ask(worker, "/edit", body=b"text=" + b"0" * 56).text


def test_the_page_can_be_turned_off(site):
    worker = slow_site(site, "[server]\nwaiting_page = no").serve()
    with crawl_of_log(site):
        refusal = waiting_page(lambda n: ask(worker, f"/log/o{n}", ip=address(n)))
    assert "<form" not in refusal.text and "refresh" not in refusal.text
    assert "wait ends" not in refusal.text, "nobody knows when it will"
    assert not refusal.headers["Set-Cookie"] and int(refusal.headers["Retry-After"]) > 1
