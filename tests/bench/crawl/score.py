"""A case's figures, and the targets that they are held to."""

import math
from dataclasses import dataclass

from .apps import APPS

ASK_ONCE = {"static": "Static", "front": "Front page", "feed": "Feed", "post": "POST",
            "clone": "Clone", "engine": "Engine"}
LIGHT = ("static", "post")  # the crawl asks for front pages and feeds too
PROMPT_SECONDS, HOLD_SECONDS = 1, 3
SERVED_SHARE, PEOPLE_SHARE = 0.99, 0.95
HEADINGS = ["App", "Server", "Front", "Crawler", "Load", "Offered", *ASK_ONCE.values(),
            "People in time", "Next pages", "Their p95 / idle", "Saw a page / refusal", "Holds",
            "Worker", "Missed"]
WIDTHS = [8, 14, 9, 15, 4, 14, 6, 10, 5, 5, 5, 6, 14, 10, 16, 20, 5, 6, 0]


def percentile_95(numbers):
    return sorted(numbers)[math.ceil(0.95 * len(numbers)) - 1]


def fraction(counts):
    return "{}/{}".format(*counts) if counts[1] else "-"


def reaches(counts, share):
    return counts[0] >= share * counts[1]


@dataclass
class Result:
    case: object
    seconds: float
    capacity: float
    offered: object
    tries: list
    cookies: int  # that the crawler had to share out
    let_in: int  # of the regulars, those who had pressed the button
    lookups: int
    worker_megabytes: float
    idle: dict = None  # by request, the bare site's digest and seconds

    def of(self, *roles):
        return [each for each in self.tries if each.role in roles]

    def is_served(self, each):
        return each.status == 200 and each.digest == self.idle[each.request][0]

    def served(self, role, within=math.inf):
        tries = self.of(role)
        return sum(self.is_served(each) and each.seconds <= within for each in tries), len(tries)

    def landing_seconds(self):
        return (8 if APPS[self.case.app].is_php else 5) + (self.case.server == "mod_fcgid")

    def slowest(self, role):
        """The 95th percentile, in which a lost page is endless, and that of the idle site."""
        tries = self.of(role)
        idle = [self.idle[each.request][1] for each in tries if self.is_served(each)]
        if not idle:
            return math.inf, math.nan
        return (percentile_95([each.seconds if self.is_served(each) else math.inf
                               for each in tries]), percentile_95(idle))

    def is_quick(self, role):
        crawled, idle = self.slowest(role)
        return crawled <= idle * (5 if APPS[self.case.app].is_php else 2)

    def slowest_text(self, role):
        crawled, idle = self.slowest(role)
        if math.isnan(idle):
            return "-"
        text = "lost" if math.isinf(crawled) else f"{crawled * 1000:.0f}"
        return f"{text} / {idle * 1000:.0f} ms"

    def holds_after(self):
        """When the last light request that was not prompt was sent; endless if near the end."""
        last = max((each.start for each in self.of(*LIGHT) if not self.is_served(each)
                    or each.seconds > self.idle[each.request][1] + PROMPT_SECONDS), default=0)
        return last if last < 0.75 * self.seconds else math.inf

    def troubled(self):
        return (sum(each.waiting_pages > 0 for each in self.tries),
                sum(each.refusals > 0 for each in self.tries))

    def missed(self):
        met = {name.lower(): reaches(self.served(role), SERVED_SHARE)
               for role, name in ASK_ONCE.items()}
        met["people"] = reaches(self.served("person", self.landing_seconds()), PEOPLE_SHARE)
        met["next pages"] = self.is_quick("next")
        met["regulars"] = reaches(self.served("regular", self.landing_seconds()), PEOPLE_SHARE)
        met["hold"] = self.holds_after() <= HOLD_SECONDS
        met["unseen"] = self.case.load >= 1 or not any(self.troubled())
        return [name for name, is_met in met.items() if not is_met]

    def cells(self):
        case, holds = self.case, self.holds_after()
        served = {role: fraction(self.served(role)) for role in ASK_ONCE}
        if waited := sum(each.waiting_pages > 0 for each in self.of("front")):
            served["front"] += f" ({waited})"
        return [case.app, case.server, case.front, case.crawler, f"{case.load:g}x",
                f"{self.offered.links / self.capacity:.1f}x, {self.offered.requests:.0f}/s",
                *served.values(), fraction(self.served("person", self.landing_seconds())),
                fraction(self.served("next")), self.slowest_text("next"),
                "{} / {}".format(*self.troubled()),
                "never" if math.isinf(holds) else f"{holds:.1f} s",
                f"{self.worker_megabytes:.0f} MB" if self.worker_megabytes else "-",
                ", ".join(self.missed())]

    def notes(self):
        if self.case.crawler in ("shared-cookie", "aged-cookies"):
            yield f"cookies that the crawler had: {self.cookies}"
        if self.of("regular"):
            yield (f"people from an earlier crawl ({self.let_in} had pressed the button) had "
                   f"{fraction(self.served('regular', self.landing_seconds()))} pages in time, "
                   f"p95 / idle {self.slowest_text('regular')}")
        if wrong := [each for each in self.tries if each.status == 200
                     and not self.is_served(each)]:
            yield f"{len(wrong)} answers had status 200 and a wrong body: {wrong[0].request[0]}"

    def details(self):
        yield (f"The crawl was served {self.offered.served:.0f} links a second, and its generator "
               f"used {self.offered.cores:.2f} cores. The resolver had {self.lookups} queries.")
        for each in sorted(self.tries, key=lambda each: each.start):
            idle = self.idle.get(each.request, ("", math.nan))[1]
            yield (f"{each.start:5.1f} s {each.role:<7} {each.status:3} "
                   f"{'ok  ' if self.is_served(each) else 'LOST'} {each.seconds:6.3f} s, "
                   f"idle {idle:5.3f}, pages {each.waiting_pages}, refusals {each.refusals} "
                   f"{each.request[0][:90]}")
