"""What is learnt from the bare site: its links, its capacity, and its answers when it is idle."""

import html
import itertools
import os
import random
import re
from dataclasses import dataclass
from time import monotonic

from lab import Failure

from .browser import HONEST_ADDRESSES, Browser, resolve
from .wire import run_all

CORES = len(os.sched_getaffinity(0))
LINK = re.compile(r"""<(?:a|link)\s[^>]*?href=(["'])(.*?)\1""")
WALKS, STEPS, LINKS_A_PAGE = 16, 15, 20
# Each walk starts at the front page, so its first steps say little about a long crawl.
FIRST_STEPS = 3
CAPACITY_SECONDS = 8
PATIENCE = 60


@dataclass
class Survey:
    links: list  # what the crawl asks for
    pages: list  # the HTML pages that the walks came through, in order
    capacity: float = 0  # links a second


def fetch(url, body=None):
    answer = yield Browser(next(HONEST_ADDRESSES)).request(url, monotonic() + PATIENCE, body)
    if answer.status == 0 or answer.status > 500:
        raise Failure(f"the bare site answered {url} with {answer.status or 'nothing'}")
    return answer


def links_in(app, url, answer):
    if answer.status != 200 or "html" not in answer.header("content-type"):
        return []
    links = {resolve(url, html.unescape(link))
             for _, link in LINK.findall(answer.body.decode("latin-1"))}
    return sorted(link for link in links if re.match(app.links, link))


def walk(app, chance, found):
    """Follows random links, and steps back from a dead end. Notes more links than it follows."""
    choices = [app.front]
    for step in range(STEPS):
        url = chance.choice(choices)
        if links := links_in(app, url, (yield from fetch(url))):
            choices = links
        if step >= FIRST_STEPS:
            found.pages += [url] if links else []
            found.links += chance.choices(choices, k=LINKS_A_PAGE)


def measure_capacity(port, links):
    """The links a second that it serves while it is never short of requests."""
    supply, ends = itertools.cycle(links), []
    deadline = monotonic() + CAPACITY_SECONDS

    def client():
        while monotonic() < deadline:
            yield from fetch(next(supply))
            ends.append(monotonic())

    run_all(port, [client() for _ in range(3 * CORES)])
    return sum(end <= deadline for end in ends) / CAPACITY_SECONDS


def survey(app, port):
    parts = [Survey([], []) for _ in range(WALKS)]
    run_all(port, [walk(app, random.Random(seed), part) for seed, part in enumerate(parts)])
    links = [link for part in parts for link in part.links]
    pages = [page for part in parts for page in part.pages if page != app.front]
    if not pages:
        raise Failure(f"{app.front} leads nowhere")
    random.Random(0).shuffle(links)
    return Survey(links, pages, measure_capacity(port, links))


def ask_idle(app, port, requests):
    """The digest and the seconds of each (URL, body), asked one at a time."""
    results = {}

    def client():
        yield from fetch(app.front)
        for request in requests:
            start = monotonic()
            answer = yield from fetch(*request)
            seconds = monotonic() - start
            if answer.status != 200 or not answer.body:
                raise Failure(f"the bare site has no {request[0]}: {answer.status}")
            results[request] = app.digest(answer.body), seconds

    run_all(port, [client()])
    return results
