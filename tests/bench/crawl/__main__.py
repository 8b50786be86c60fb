"""
Crawls real apps at a multiple of their capacity, and reports what honest clients still get.

With no choice of case it runs the whole matrix. With any of the first five options it runs just
that case, in which the rest default to cgit, nginx, fcgilimit, 10 and plain. Each can be repeated.
"""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import report
from lab import Failure, exit_on_signals, positive, workspace

from . import apps, engines, isolation, score
from .cases import Bench, Case
from .crawlers import CRAWLERS
from .sites import FRONTS, SERVERS

PROGRAMS = ["fcgilimit", "tests/bench/tiny.cgi", "tests/bench/responder"]
MILLION = 1_000_000
FAILURES = (Failure, OSError, subprocess.TimeoutExpired)
USUAL = {"app": "cgit", "server": "nginx", "front": "fcgilimit", "load": 10, "crawler": "plain"}
COLUMNS = """
columns:
  Offered           the links really asked for, over the bare site's capacity for the same mix;
                    and all the crawl's requests a second, with its reloads
  Static ... Engine those who had the bare site's body within 10 s; the target is 99%. All ask once,
                    but for the front page's browser: in brackets, how many met a waiting page
  People in time    those who land on a crawled page and have it within 5 s (PHP-FPM 8 s, mod_fcgid
                    1 s more); 95%. They reload an error, or press the button, after 2 s
  Next pages        up to three more that each reads. Their 95th percentile may be twice (PHP-FPM
                    five times) that of the same URLs on the idle, bare site
  Saw a page ...    the honest tries that met a waiting page, or a refusal; none below capacity
  Holds             the time from the crawl's start after which every static file and POST takes at
                    most 1 s longer than on the idle site; 3 s. It is "never" if one in the last
                    quarter took longer
  Worker            the peak resident memory of the largest worker

It exits 1 if a case could not be measured. A missed target is only reported.
"""


def make_parser():
    parser = argparse.ArgumentParser(
        prog="make bench-crawl CRAWL=", description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="crawlers:\n" + "".join(f"  {name:<17} {crawler.__doc__}\n"
                                       for name, crawler in CRAWLERS.items()) + COLUMNS)
    add = parser.add_argument
    add("--app", action="append", choices=apps.APPS)
    add("--server", action="append", choices=SERVERS)
    add("--front", action="append", choices=FRONTS, help="what guards the app")
    add("--load", action="append", type=positive(float), metavar="TIMES",
        help="the crawl's rate as a multiple of capacity")
    add("--crawler", action="append", choices=CRAWLERS)
    add("--memory", type=positive(int), nargs="?", const=MILLION, metavar="ADDRESSES",
        help="the case that measures the worker's memory after that many (1000000)")
    add("--seconds", type=positive(float), default=12, metavar="S",
        help="for how long honest clients arrive (12); the crawl goes on until they are done")
    add("--seed", type=int, default=1, metavar="N", help="of the arrivals (1)")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--verbose", action="store_true", help="also print each honest try, and the logs' ends")
    add("--keep", type=Path, metavar="DIR",
        help="keep the content, its links and its capacity there, and use them again")
    add("--build", type=Path, default=".", metavar="DIR", help="where the programs are (.)")
    add("--folder", type=Path, default="/var/tmp", metavar="DIR",
        help="where the temporary folder goes, which should be on a disk (/var/tmp)")
    return parser


def combine(**choices):
    """The peers are set up for nginx alone, and mod_fcgid does not lead to PHP-FPM."""
    cases = itertools.starmap(Case, itertools.product(
        *(choices.get(name) or [usual] for name, usual in USUAL.items())))
    return [case for case in cases
            if (case.server == "nginx" or case.front in ("fcgilimit", "bare"))
            and not (case.server == "mod_fcgid" and apps.APPS[case.app].is_php)]


def matrix():
    return [*combine(app=apps.APPS, front=FRONTS[:3], load=[0.3, 5, 20]),
            *combine(app=apps.APPS, server=SERVERS[1:]), *combine(crawler=list(CRAWLERS)[1:])]


def read_options():
    parser = make_parser()
    options = parser.parse_args()
    choices = {name: getattr(options, name) for name in USUAL}
    options.cases = combine(**choices) if any(choices.values()) else []
    if not any(choices.values()) and not options.memory:
        options.cases, options.memory = matrix(), MILLION
    if any(choices.values()) and not options.cases:
        parser.error("limit_req and haproxy need nginx, and dokuwiki cannot have mod_fcgid")
    return options


def print_line(cells, markdown):
    print(report.table_line(cells, markdown) if markdown
          else "  ".join(map(str.ljust, cells, score.WIDTHS)).rstrip(), flush=True)


def run_cases(bench, options):
    """Prints the rows as they come. Returns the notes on them, and whether all were measured."""
    notes, capacities, is_whole = [], {}, True
    if options.cases:
        print_line(score.HEADINGS, options.markdown)
        if options.markdown:
            print_line(["---"] * len(score.HEADINGS), options.markdown)
    for case in options.cases:
        name = f"{case.app}, {case.server}, {case.front}, {case.crawler}, {case.load:g}x"
        try:
            result = bench.run(case)
        except FAILURES as error:
            print(f"{name} FAILED: {error}", file=sys.stderr, flush=True)
            is_whole = False
            continue
        if options.verbose:
            print(*result.details(), sep="\n")
        print_line(result.cells(), options.markdown)
        notes += [f"{name}: {note}" for note in result.notes()]
        capacities[case.app] = f"{case.app} {result.capacity:.0f}"
    if capacities:
        notes.append(f"Capacity in links a second: {', '.join(capacities.values())}")
    try:
        notes += [bench.memory()] if options.memory else []
    except FAILURES as error:
        print(f"memory FAILED: {error}", file=sys.stderr, flush=True)
        is_whole = False
    return notes, is_whole


def main():
    options, start = read_options(), time.monotonic()
    isolation.enter()
    os.umask(0o022)
    exit_on_signals()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with workspace(options, PROGRAMS) as common, engines.resolver(common) as resolver:
        options.keep = (options.keep or common / "kept").resolve()
        options.keep.mkdir(exist_ok=True)
        apps.install(common, options.keep)
        notes, is_whole = run_cases(Bench(options, common, resolver), options)
        machine = report.describe_machine(common, report.CRAWL_PROGRAMS)
    print("", *(f"- {note}." for note in notes), sep="\n")
    print(f"\n{'. '.join(machine.values())}.\n"
          f"Cases of {options.seconds:g} s, in {time.monotonic() - start:.0f} s.")
    return 0 if is_whole else 1


if __name__ == "__main__":
    sys.exit(main())
