"""The honest clients. Each comes from an address of its own, but for the search engine's few."""

import random
import subprocess
from dataclasses import dataclass
from time import monotonic

from lab import find_program

from . import content
from .apps import CLONE, STATIC
from .browser import (ENGINE_ADDRESSES, FEED_READER, FIREFOX, GOOGLEBOT, HONEST_ADDRESSES, HOST,
                      PATIENCE, Browser)
from .wire import Loop

PRESS_AFTER = RETRY_AFTER = 2
NEXT_PAGES, READING = 3, (0.5, 1.5)
# People start no page later than this after the last arrival.
OVERTIME = 4
# A second, on a site of FULL_CAPACITY links a second. A slower site gets fewer of the costly ones.
CHEAP_RATES = {"static": 2, "post": 2}
COSTLY_RATES = {"front": 1, "feed": 1, "engine": 1, "clone": 0.5, "person": 1.5}
FULL_CAPACITY, LEAST_SCALE = 70, 0.3
REGULARS = 6


@dataclass
class Try:
    """One client's wish for one page."""
    role: str
    request: tuple  # a URL, and a body or None
    start: float  # from the start of the crawl
    seconds: float
    status: int
    digest: str
    waiting_pages: int = 0
    refusals: int = 0


class Visitors:
    def __init__(self, app, found, port, folder, seed):
        self.app, self.found, self.folder, self.seed = app, found, folder, seed
        self.loop, self.records = Loop(port), []
        self.start = self.end = 0

    def note(self, role, request, browser, steps):
        start = monotonic()
        browser.waiting_pages = browser.refusals = 0
        answer = yield from steps
        self.records.append((Try(role, request, start - self.start, monotonic() - start,
                                 answer.status, "", browser.waiting_pages, browser.refusals),
                             answer))
        return answer.status == 200

    def once(self, role, url, body=None, headers=FIREFOX, address=None):
        browser = Browser(address or next(HONEST_ADDRESSES), headers)
        yield from self.note(role, (url, body), browser,
                             browser.ask(url, monotonic() + PATIENCE, body))

    def view(self, role, browser, url):
        return self.note(role, (url, None), browser, browser.visit(url, PRESS_AFTER, RETRY_AFTER))

    def static(self, _):
        return self.once("static", STATIC)

    def post(self, _):
        return self.once("post", *self.app.form)

    def feed(self, _):
        return self.once("feed", self.app.feed, headers=FEED_READER)

    def engine(self, chance):
        return self.once("engine", chance.choice(self.found.pages), headers=GOOGLEBOT,
                         address=chance.choice(ENGINE_ADDRESSES))

    def front(self, _):
        return self.view("front", Browser(next(HONEST_ADDRESSES)), self.app.front)

    def person(self, chance):
        browser = Browser(next(HONEST_ADDRESSES))
        first = chance.randrange(len(self.found.pages) - NEXT_PAGES)
        landing, *rest = self.found.pages[first:first + 1 + NEXT_PAGES]
        if (yield from self.view("person", browser, landing)):
            for last, url in zip([landing, *rest], rest):
                yield chance.uniform(*READING)
                browser.referrer = last
                if monotonic() < self.end + OVERTIME:
                    yield from self.view("next", browser, url)

    def regular(self, chance, browser):
        """Was let in earlier, and reads all through the crawl."""
        while monotonic() < self.end:
            yield chance.uniform(*READING) * 2
            yield from self.view("regular", browser, chance.choice(self.found.pages))

    def clone(self, _):
        """git cannot choose its own address, so it is given one as a proxy would."""
        address, start = next(HONEST_ADDRESSES), monotonic()
        target = self.folder / f"{address}.git"
        git = subprocess.Popen(
            ["timeout", str(PATIENCE), find_program("git"), "-c", f"http.extraHeader=Host: {HOST}",
             "-c", f"http.extraHeader=X-Forwarded-For: {address}", "-c", "core.fsync=none",
             "clone", "--quiet", "--bare", f"http://127.0.0.1:{self.loop.port}{CLONE}", target],
            env=content.GIT_ENV, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        yield git
        refused = b"returned error" in git.communicate()[1]
        self.records.append((Try("clone", (CLONE, None), start - self.start, monotonic() - start,
                                 0 if git.returncode else 200, "", refusals=int(refused)), target))

    def later(self, role, chance):
        """A client's patience starts when it does."""
        yield from getattr(self, role)(chance)

    def run(self, start, seconds, regulars=()):
        self.start, self.end = start, start + seconds
        scale = min(max(self.found.capacity / FULL_CAPACITY, LEAST_SCALE), 1)
        rates = CHEAP_RATES | {role: rate * scale for role, rate in COSTLY_RATES.items()}
        if self.app.is_php:
            del rates["clone"]
        for role, rate in rates.items():
            count = max(round(rate * seconds), 1)
            for number in range(count):
                chance = random.Random(f"{self.seed} {role} {number}")
                self.loop.start(self.later(role, chance),
                                start + (number + chance.random()) * seconds / count)
        for number, browser in enumerate(regulars):
            self.loop.start(self.regular(random.Random(f"{self.seed} {number}"), browser), start)
        self.loop.run()
        return [self.with_digest(*record) for record in self.records]

    def with_digest(self, attempt, result):
        if attempt.status == 200:
            attempt.digest = (content.git("-C", result, "show-ref") if attempt.role == "clone"
                              else self.app.digest(result.body))
        return attempt

    def get_let_in(self, start, seconds):
        """The browsers of people who read during an earlier crawl, until they met the button."""
        def read(browser, chance):
            while not browser.presses and monotonic() < start + seconds:
                yield from browser.visit(chance.choice(self.found.pages), PRESS_AFTER, RETRY_AFTER)
                yield chance.uniform(*READING)

        browsers = [Browser(f"127.62.{number}.1") for number in range(REGULARS)]
        for number, browser in enumerate(browsers):
            self.loop.start(read(browser, random.Random(number)), start + 1)
        self.loop.run()
        return browsers
