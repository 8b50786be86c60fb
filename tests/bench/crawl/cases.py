"""Runs one case: starts its site, sets the crawl and the honest clients on it, and checks."""

import contextlib
import dataclasses
import gc
import json
import multiprocessing
import os
import time
from dataclasses import dataclass

from lab import Failure, Lab

from . import apps, content, memory
from .crawlers import CRAWLERS, Harvest
from .score import Result
from .sites import Site
from .survey import Survey, ask_idle, survey
from .visitors import Visitors

PROCESSES = multiprocessing.get_context("fork")
LEAD = 0.3
# A site with room gives out no cookie, so these need an earlier crawl, and a rest after it.
NEED_A_PAST = ("aged-cookies", "presser")
EARLIER_SECONDS, REST_SECONDS = 4, 11


@dataclass(frozen=True)
class Case:
    app: str
    server: str
    front: str
    load: float
    crawler: str


class Apart:
    """A call in a process and a session of its own, so that no other's work delays it."""

    def __init__(self, lab, function):
        self.results, sender = PROCESSES.Pipe(duplex=False)

        def call():
            os.setsid()
            gc.freeze()
            sender.send(function())

        process = PROCESSES.Process(target=call)
        process.start()
        sender.close()
        lab.callback(process.join)
        lab.callback(process.kill)

    def result(self):
        try:
            return self.results.recv()
        except EOFError:
            raise Failure("a client's process failed") from None


def side_by_side(lab, crawl, rate, visit):
    """The crawl lasts until the last honest client is done. Returns the results of both."""
    start, over = time.monotonic() + LEAD, PROCESSES.RawValue("b", False)
    parent = os.getpid()

    def visit_and_end():
        try:
            return visit(start)
        finally:
            over.value = True

    crawling = Apart(lab, lambda: crawl().run(rate, start,
                                              lambda: over.value or os.getppid() != parent))
    visited = Apart(lab, visit_and_end).result()
    return crawling.result(), visited


class Bench:
    def __init__(self, options, common, resolver):
        self.options, self.common, self.resolver = options, common, resolver
        self.idle_answers = {}

    @contextlib.contextmanager
    def lab(self):
        with Lab(self.options, self.common) as lab:
            try:
                yield lab
            except Failure as failure:
                raise Failure(f"{failure}{lab.logs()}") from None

    def survey(self, app):
        path = self.options.keep / f"{app.name}.json"
        if not path.exists():
            apps.generate(app, self.options.keep)
            with self.lab() as lab:
                path.write_text(json.dumps(dataclasses.asdict(survey(app, Site(lab, app).port))))
        return Survey(**json.loads(path.read_text()))

    def idle(self, app, server, tries):
        """What the bare site under that server answers to the requests that got an answer."""
        known = self.idle_answers.setdefault((app.name, server), {})
        if not app.is_php:
            cloned = self.options.keep / f"repositories/{content.CLONED}.git"
            known[apps.CLONE, None] = content.git("-C", cloned, "show-ref"), 0
        if new := list({each.request: None for each in tries
                        if each.status == 200 and each.request not in known}):
            with self.lab() as lab:
                known |= ask_idle(app, Site(lab, app, server).port, new)
        return known

    def crawl(self, lab, case, app, found):
        site = Site(lab, app, case.server, case.front, found.capacity)
        self.resolver.queries.clear()
        port, rate, seed = site.port, case.load * found.capacity, self.options.seed
        clones, cookies, regulars = lab.folder / "clones", [], []

        def visitors():
            return Visitors(app, found, port, clones, seed)

        if case.crawler in NEED_A_PAST:
            earlier, regulars = side_by_side(
                lab, lambda: Harvest(port, found.links, "earlier"), rate,
                lambda start: visitors().get_let_in(start, EARLIER_SECONDS))
            cookies = earlier.cookies
            time.sleep(REST_SECONDS)
        offered, tries = side_by_side(
            lab, lambda: CRAWLERS[case.crawler](port, found.links, seed, cookies), rate,
            lambda start: visitors().run(start, self.options.seconds, regulars))
        return Result(case, self.options.seconds, found.capacity, offered, tries,
                      len(cookies or offered.cookies), sum(each.presses > 0 for each in regulars),
                      len(self.resolver.queries), site.worker_megabytes())

    def run(self, case):
        app = apps.APPS[case.app]
        found = self.survey(app)
        with self.lab() as lab:
            result = self.crawl(lab, case, app, found)
            if self.options.verbose:
                print(f"The logs end:{lab.logs()}", flush=True)
        result.idle = self.idle(app, case.server, result.tries)
        return result

    def memory(self):
        links = self.survey(apps.APPS["cgit"]).links
        with self.lab() as lab:
            return memory.measure(lab, links, self.options.memory)
