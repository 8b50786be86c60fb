"""Results, and their forms: a table for a terminal or for Markdown, JSON, and a chart."""

import math
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from statistics import median

from lab import Failure, find_program, run
from servers import PHP_FPM_NAMES


@dataclass
class Row:
    """The target is for the ratio if there is one, and else for our own figure."""
    work: str
    ours: float
    unit: str
    beside: str = ""
    peer: float = None
    ratio: float = None
    at_least: float = None
    at_most: float = None
    rounds: dict = None

    def met(self):
        """None if there is no target."""
        figure = self.ours if self.ratio is None else self.ratio
        if self.at_least is not None:
            return figure >= self.at_least
        return None if self.at_most is None else figure <= self.at_most

    def as_json(self):
        return {**asdict(self), "met": self.met()}


def compare(work, ours, beside, peer, at_least=None, unit="/s"):
    """The ratio of the medians of two lists of speeds."""
    return Row(work, median(ours), unit, beside, median(peer), median(ours) / median(peer),
               at_least, rounds={"ours": ours, "peer": peer})


def amount(number, unit):
    if number is None:
        return ""
    digits = 0 if abs(number) >= 100 or isinstance(number, int) else 1
    return f"{number:,.{digits}f}{'' if unit[:1] in '/%' else ' '}{unit}"


def target(row):
    if row.at_most is not None:
        unit = f" {row.unit}" if row.ratio is None else "x"
        return f"at most {row.at_most:,g}{unit}".replace(" %", "%").strip()
    if row.at_least is None:
        return ""
    return amount(row.at_least, row.unit) if row.ratio is None else f"{row.at_least:.3g}x"


HEADINGS = ["Work", "fcgilimit", "Beside", "Its figure", "Ratio", "Target", "Met"]
TEXT_LINE = "{:<52} {:>12}  {:<27} {:>12} {:>7}  {:<17} {}"


def cells(row):
    return [row.work, amount(row.ours, row.unit), row.beside, amount(row.peer, row.unit),
            "" if row.ratio is None else f"{row.ratio:.2f}x", target(row),
            {True: "yes", False: "NO", None: ""}[row.met()]]


def table_line(texts, markdown):
    return "| " + " | ".join(texts) + " |" if markdown else TEXT_LINE.format(*texts).rstrip()


def table_head(markdown):
    return table_line(HEADINGS, markdown) + ("\n|---|--:|---|--:|--:|---|---|" if markdown else "")


VERSION_COMMANDS = {
    "SQLite": (["pkg-config"], "--modversion", "sqlite3"),
    "Redis": (["redis-server", "valkey-server"], "--version"),
    "nginx": (["nginx"], "-v"),
    "lighttpd": (["lighttpd"], "-v"),
    "Apache": (["apache2"], "-v"),
    "PHP": (PHP_FPM_NAMES, "-v"),
    "fcgiwrap": (["fcgiwrap"], "-h"),
    "wrk": (["wrk"], "-v"),
    "HAProxy": (["haproxy"], "-v"),
    "git": (["git"], "--version"),
}
SERVERS = ["nginx", "lighttpd", "Apache", "PHP", "fcgiwrap"]
SPEED_PROGRAMS = ["SQLite", "Redis", *SERVERS, "wrk"]
CRAWL_PROGRAMS = [*SERVERS, "HAProxy", "git"]


def version(names, *arguments):
    try:
        done = subprocess.run([find_program(*names), *arguments], capture_output=True, text=True,
                              stdin=subprocess.DEVNULL)
    except Failure:
        return "missing"
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    return found[0] if found else "unknown"


def describe_machine(common, programs=SPEED_PROGRAMS):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "hardware": f"{len(os.sched_getaffinity(0))} cores of "
                    f"{model[1] if model else platform.machine()}, {memory / 2**30:.0f} GiB",
        "system": f"Linux {platform.release()}, the store on "
                  + run("df", "--output=fstype", common).split()[-1],
        "versions": ", ".join([run(common / "fcgilimit", "--version").strip()] + [
            f"{name} {version(*VERSION_COMMANDS[name])}" for name in programs]),
    }


# These have a contrast of over 3:1 on white and on near-black, so the chart needs no background.
INK, MET, MISSED = "#767d86", "#2f81d6", "#cf6a1d"
WIDTH, LEFT, RIGHT, TOP, PITCH = 860, 470, 800, 34, 20


def chart_bar(row, y, x_of):
    x, mark = x_of(row.ratio), x_of(row.at_least)
    return (f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">'
            f'{escape(row.work)} / {escape(row.beside)}</text>'
            f'<rect x="{LEFT}" y="{y + 1}" width="{x - LEFT:.1f}" height="12" '
            f'fill="{MET if row.met() else MISSED}"/>'
            f'<path d="M{mark:.1f} {y - 2}v18" stroke="{INK}" stroke-width="3"/>'
            f'<text x="{max(x, mark) + 6:.1f}" y="{y + 11}">{row.ratio:.2f}x</text>')


def chart_axis(powers, bottom, x_of):
    return [f'<path d="M{x_of(2**power):.1f} {TOP - 4}V{bottom}" stroke="{INK}" '
            f'opacity="{0.7 if power == 0 else 0.2}"/><text x="{x_of(2**power):.1f}" '
            f'y="{bottom + 14}" text-anchor="middle">{2**power:g}x</text>' for power in powers]


def chart(rows):
    """Each ratio that has a target, as a bar on a logarithmic scale."""
    rows = [row for row in rows if row.ratio and row.at_least]
    powers = [math.log2(figure) for row in rows for figure in (row.ratio, row.at_least)] + [0]
    low, high = math.ceil(min(powers)) - 1, math.ceil(max(powers))
    bottom = TOP + PITCH * len(rows)

    def x_of(ratio):
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 22}" '
        f'width="{WIDTH}" role="img" font-family="sans-serif" font-size="12" fill="{INK}">',
        "<title>The speed of fcgilimit as a multiple of each peer's</title>",
        f'<text x="{RIGHT}" y="16" text-anchor="end">Speed as a multiple of the peer\'s. '
        f'The upright mark is the target: <tspan fill="{MET}">■ met</tspan>, '
        f'<tspan fill="{MISSED}">■ missed</tspan></text>',
        *chart_axis(range(low, high + 1), bottom, x_of),
        *(chart_bar(row, TOP + PITCH * i, x_of) for i, row in enumerate(rows)),
        "</svg>\n"])
