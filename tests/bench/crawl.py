"""
A returning visitor's wait while crawlers keep every process busy.

The wait is all that the visitor sees: from connecting to the last byte of the page, so it includes
the page's own 0.4 s. Its median is taken over the pages of all rounds.
"""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import servers
from lab import Failure
from report import Row

CRAWLERS = 20
PROCESSES = 4
PAGE_MS = 400
PAGE_SPREAD_MS = 100
PAUSE = (0.1, 0.5)
REFUSALS = (429, 503)
POLICY = f"[limit workers]\nper = all\nconcurrent = {PROCESSES}\n[plan returning]\ncookie = 1d\n"


def page_times(seed):
    """In pairs about the mean, so that a few pages have the same mean and median as many."""
    chance = random.Random(seed)
    while True:
        offset = chance.randint(-PAGE_SPREAD_MS, PAGE_SPREAD_MS)
        yield from (PAGE_MS + offset, PAGE_MS - offset)


def most_at_once(spans):
    steps = sorted([(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans])
    return max(itertools.accumulate(step for _, step in steps))


class Crawl:
    """One side of the comparison, over all rounds."""

    def __init__(self, port, path):
        self.port, self.path = port, path
        self.addresses = itertools.count()
        self.rounds = itertools.count()
        self.over = threading.Event()
        self.visitor_pages = page_times("visitor")
        self.waits, self.spans = [], []
        self.refused = 0
        self.cookie = servers.fetch(port, f"{path}?sleep=1").getheader("Set-Cookie", "")

    def get(self, page_ms, headers):
        """Whether the page was served."""
        response = servers.fetch(self.port, f"{self.path}?sleep={page_ms}", headers,
                                 statuses=(200, *REFUSALS))
        if response.status == 200:
            self.spans.append([float(word) for word in response.content.split()])
        return response.status == 200

    def crawl(self, seed):
        pages = page_times(seed)
        while not self.over.is_set():
            number = next(self.addresses).to_bytes(3, "big")
            self.get(next(pages), {"X-Forwarded-For": "10.{}.{}.{}".format(*number)})

    def visit(self, seconds, seed):
        chance = random.Random(seed)
        time.sleep(PAGE_MS / 1000)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(chance.uniform(*PAUSE))
            start = time.monotonic()
            if self.get(next(self.visitor_pages), {"Cookie": self.cookie.split(";")[0]}):
                self.waits.append((time.monotonic() - start) * 1000)
            else:
                self.refused += 1

    def run(self, seconds):
        turn = next(self.rounds)
        self.over.clear()
        with ThreadPoolExecutor(CRAWLERS) as pool:
            crawlers = [pool.submit(self.crawl, f"{turn} {i}") for i in range(CRAWLERS)]
            try:
                self.visit(seconds, turn)
            finally:
                self.over.set()
        for crawler in crawlers:
            crawler.result()


def crawl(lab):
    """a visitor's wait under a crawl from new addresses, beside fcgiwrap"""
    port = servers.nginx(lab, {"ours": servers.fcgilimit(lab, lab.config(POLICY)),
                               "tiny.cgi": servers.fcgiwrap(lab, PROCESSES)})
    ours, peer = Crawl(port, "/ours"), Crawl(port, "/tiny.cgi")
    if not ours.cookie:
        raise Failure("the visitor's first page set no cookie")
    lab.rounds(*(partial(side.run, 5 * lab.options.seconds) for side in (ours, peer)))
    beside = f"fcgiwrap -c {PROCESSES}"
    yield Row("A crawl, pages refused to the visitor", ours.refused, "", beside, peer.refused,
              at_most=0)
    yield Row("A crawl, most CGI processes at once", most_at_once(ours.spans), "", beside,
              most_at_once(peer.spans), at_most=PROCESSES)
    if not ours.waits:
        raise Failure("the visitor was never served")
    yield Row("A crawl, the visitor's median wait", median(ours.waits), "ms", beside,
              median(peer.waits), median(peer.waits) / median(ours.waits), at_least=3.5,
              rounds={"ours": ours.waits, "peer": peer.waits})
