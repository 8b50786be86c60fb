"""A client's address, headers and cookies, and what it does about a page that tells it to wait."""

import itertools
import re
from html.parser import HTMLParser
from time import monotonic
from urllib.parse import urlencode, urljoin

from .wire import Ask

HOST = "example.org"
PATIENCE = 10
REDIRECTS = (301, 302, 303)
URLENCODED = "application/x-www-form-urlencoded"
PAGES = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
FIREFOX = ("User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\r\n"
           f"Accept: {PAGES}\r\nAccept-Language: en-US,en;q=0.5\r\nAccept-Encoding: gzip\r\n"
           "Upgrade-Insecure-Requests: 1\r\nSec-Fetch-Dest: document\r\n"
           "Sec-Fetch-Mode: navigate\r\n")
GOOGLEBOT = ("User-Agent: Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
             f"\r\nAccept: {PAGES}\r\nAccept-Encoding: gzip\r\n")
FEED_READER = ("User-Agent: Reader/1.0\r\nAccept-Encoding: gzip\r\nAccept: application/atom+xml,"
               "application/rss+xml,application/xml;q=0.9,*/*;q=0.1\r\n")
REFRESH = re.compile(rb"""<meta http-equiv=["']?refresh["']? content=["']?(\d+)""", re.I)


def addresses(first_block, blocks):
    """Scattered over some of the /16s in 127/8. None comes again until all have."""
    for number in itertools.count(1):
        block, rest = divmod(number * 2_654_435_761 % (blocks << 16), 1 << 16)
        yield f"127.{first_block + block}.{rest >> 8}.{rest & 255}"


CRAWLER_BLOCKS, EARLIER_CRAWLER_BLOCKS = (64, 128), (192, 63)
HONEST_ADDRESSES = addresses(1, 60)
ENGINE_ADDRESSES = [f"127.63.0.{number}" for number in range(1, 9)]


def has_button(answer):
    return answer.status == 503 and b"<form" in answer.body


def reload_delay(answer):
    """None if the page does not reload itself."""
    found = answer.status >= 400 and REFRESH.search(answer.body)
    return int(found[1]) if found else None


class Form(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.encoding, self.fields = URLENCODED, []
        self.feed(page.decode())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.encoding = attributes.get("enctype", URLENCODED)
        elif tag in ("input", "button") and "name" in attributes:
            self.fields.append((attributes["name"], attributes.get("value") or ""))

    def submission(self):
        """A body and its type."""
        if self.encoding == "text/plain":
            return "".join(f"{name}={value}\r\n" for name, value in self.fields), self.encoding
        if self.encoding == "multipart/form-data":
            return ("".join(f'--edge\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'
                            f"{value}\r\n" for name, value in self.fields) + "--edge--\r\n",
                    f"{self.encoding}; boundary=edge")
        return urlencode(self.fields), self.encoding


def resolve(url, link):
    """The URL that a link on a page leads to. It starts with a slash if it is on this site."""
    whole = urljoin(f"http://{HOST}{url}", link).partition("#")[0]
    return whole.removeprefix(f"http://{HOST}").replace(" ", "%20")


class Browser:
    def __init__(self, address, headers=FIREFOX, cookies=None):
        self.address, self.headers, self.cookies = address, headers, dict(cookies or {})
        self.pages = self.waiting_pages = self.refusals = self.presses = 0
        self.referrer = None

    def request(self, url, deadline, body=None, kind=URLENCODED):
        head = f" {url} HTTP/1.1\r\nHost: {HOST}\r\n{self.headers}Connection: close\r\n"
        if self.cookies:
            head += f"Cookie: {'; '.join(self.cookies.values())}\r\n"
        if body is None:
            head += f"Referer: http://{HOST}{self.referrer}\r\n" if self.referrer else ""
            return Ask(self.address, f"GET{head}\r\n".encode(), deadline)
        head += (f"Origin: http://{HOST}\r\nReferer: http://{HOST}{url}\r\n"
                 f"Sec-Fetch-Site: same-origin\r\nContent-Type: {kind}\r\n"
                 f"Content-Length: {len(body)}\r\n")
        return Ask(self.address, f"POST{head}\r\n".encode() + body, deadline)

    def ask(self, url, deadline, *upload):
        answer = yield self.request(url, deadline, *upload)
        for cookie in answer.headers("set-cookie"):
            name = cookie.partition("=")[0]
            self.cookies[name] = cookie.partition(";")[0]
            if "max-age=0" in cookie.lower():
                del self.cookies[name]
        if has_button(answer):
            self.waiting_pages += 1
        elif answer.status == 429 or answer.status >= 500:
            self.refusals += 1
        return answer

    def press(self, url, deadline, page):
        body, kind = Form(page.body).submission()
        answer = yield from self.ask(url, deadline, body.encode(), kind)
        if answer.status not in REDIRECTS:
            return answer
        self.presses += 1
        return (yield from self.ask(resolve(url, answer.header("location")), deadline))

    def visit(self, url, press_after=None, retry_after=None):
        """
        Follows reloads until its patience ends. It presses a button that has shown for
        `press_after` seconds, and itself reloads any other error after `retry_after`.
        """
        deadline, shown = monotonic() + PATIENCE, 0
        answer = yield from self.ask(url, deadline)
        while answer.status in (0, 429) or answer.status >= 500:
            if (pause := reload_delay(answer)) is None and (pause := retry_after) is None:
                break
            presses = press_after is not None and has_button(answer) and (
                shown + pause >= press_after)
            pause = press_after - shown if presses else pause
            if monotonic() + pause >= deadline:
                break
            yield pause
            self.referrer = url
            shown = shown + pause if has_button(answer) and not presses else 0
            answer = yield from (self.press(url, deadline, answer) if presses
                                 else self.ask(url, deadline))
        return answer
