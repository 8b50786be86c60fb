"""The crawls. Links are asked for at random moments, whatever became of the earlier ones."""

import collections
import itertools
import random
import re
import time
from dataclasses import dataclass
from time import monotonic

from .browser import (CRAWLER_BLOCKS, EARLIER_CRAWLER_BLOCKS, FIREFOX, GOOGLEBOT, PATIENCE,
                      Browser, addresses)
from .wire import Loop

KEEPS_COOKIES = 1 / 3
PAGES_AN_ADDRESS = 5


@dataclass
class Offered:
    """What a crawl really did, each a second."""
    links: float
    requests: float  # with reloads and presses
    served: float
    cores: float  # that the generator itself used
    cookies: list  # the browsers that ended up with one


class Plain:
    """two thirds from a new address each time; the rest keep cookies and follow reloads"""
    headers, blocks, press_after, referrer = FIREFOX, CRAWLER_BLOCKS, None, None

    def __init__(self, port, links, seed, cookies=()):
        self.loop, self.links, self.chance = Loop(port), links, random.Random(seed)
        self.addresses = addresses(*self.blocks)
        self.earlier_cookies = itertools.cycle(cookies)
        self.idle, self.keepers = collections.deque(), []
        self.asked = self.served = 0

    def link(self):
        return self.chance.choice(self.links)

    def newcomer(self):
        return Browser(next(self.addresses), self.headers)

    def ask_once(self, url):
        browser = self.newcomer()
        browser.referrer = self.referrer
        answer = yield browser.request(url, monotonic() + PATIENCE)
        self.served += answer.status == 200

    def keep_cookies(self, url):
        browser = self.idle.popleft() if self.idle else self.newcomer()
        browser.referrer = self.referrer
        answer = yield from browser.visit(url, self.press_after)
        self.served += answer.status == 200
        browser.pages += 1
        if browser.pages < PAGES_AN_ADDRESS:
            self.idle.append(browser)

    def arrivals(self, rate, moment):
        while True:
            moment += self.chance.expovariate(rate)
            if moment > monotonic():
                yield moment - monotonic()
            self.asked += 1
            keeps = self.chance.random() < KEEPS_COOKIES
            self.loop.start((self.keep_cookies if keeps else self.ask_once)(self.link()))

    def run(self, rate, start, is_over):
        self.loop.start(self.arrivals(rate, start))
        cpu = time.process_time()
        self.loop.run(is_over)
        seconds = monotonic() - start
        counts = self.asked, self.loop.requests, self.served, time.process_time() - cpu
        return Offered(*(count / seconds for count in counts),
                       [browser.cookies for browser in self.keepers if browser.cookies])


class Harvest(Plain):
    """The earlier crawl, which keeps every cookie that it is given."""
    blocks = EARLIER_CRAWLER_BLOCKS

    def ask_once(self, url):
        self.keepers.append(browser := self.newcomer())
        yield from browser.ask(url, monotonic() + PATIENCE)


class SharedCookie(Plain):
    """as plain, but all send one cookie, for which the button was pressed"""
    shared = None

    def newcomer(self):
        return Browser(next(self.addresses), cookies=self.shared)

    def get_cookie(self):
        scout = self.newcomer()
        while not scout.presses:
            yield from scout.visit(self.link(), press_after=0)
            yield 0.1
        self.shared = scout.cookies
        self.keepers.append(scout)
        self.idle.clear()

    def run(self, rate, start, is_over):
        self.loop.start(self.get_cookie(), start)
        return super().run(rate, start, is_over)


class AgedCookies(Plain):
    """as plain, but all send cookies from an earlier crawl, older than any person's"""

    def newcomer(self):
        return Browser(next(self.addresses), cookies=next(self.earlier_cookies, None))


class InventedUrls(Plain):
    """as plain, but each link has an invented field, or an invented word in place of a real one"""

    def word(self):
        return "".join(self.chance.choices("abcdefghijklmnopqrstuvwxyz", k=7))

    def link(self):
        url = super().link()
        script_end = re.search(r"\.(cgi|php)", url).end()
        words = list(re.compile(r"[\w.-]+").finditer(url, script_end))
        if not words or self.chance.random() < 0.5:
            return f"{url}{'&' if '?' in url else '?'}{self.word()}={self.word()}"
        start, end = self.chance.choice(words).span()
        return url[:start] + self.word() + url[end:]


class FalseGooglebot(Plain):
    """as plain, but with Googlebot's headers"""
    headers = GOOGLEBOT


class FalseReferrer(Plain):
    """as plain, but each request claims to follow a link on the site's home page"""
    referrer = "/"


class Presser(Plain):
    """as plain, but those that keep cookies press the button at once"""
    press_after = 0


CRAWLERS = {"plain": Plain, "shared-cookie": SharedCookie, "aged-cookies": AgedCookies,
            "invented-urls": InventedUrls, "false-googlebot": FalseGooglebot,
            "false-referrer": FalseReferrer, "presser": Presser}
