"""Runs benchmarks, and prints each figure beside its peer's and its target."""

import argparse
import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import decisions
import honest
import operations
import report
import web
from lab import Failure, Lab, exit_on_signals, positive, workspace

BENCHMARKS = {function.__name__.replace("_", "-"): function for function in (
    decisions.threads, decisions.processes, decisions.flood, decisions.scrape, decisions.million,
    decisions.long_log, decisions.policy, decisions.redis_store,
    web.lighttpd, web.nginx, web.apache, web.nginx_kept, web.cgi, web.php,
    honest.slow, honest.images, honest.hungry, honest.waiting,
    operations.memory, operations.plain, operations.replay, operations.commands,
    operations.reload, operations.body)}


def make_parser():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="benchmarks:\n" + "".join(f"  {name:<12} {function.__doc__}\n"
                                         for name, function in BENCHMARKS.items())
        + "\nIt exits 1 if a benchmark could not be measured. A missed target is only reported.")
    add = parser.add_argument
    add("names", nargs="*", metavar="BENCHMARK", help="which to run (all)")
    add("--rounds", type=positive(int), default=3, metavar="N", help="turns for each side (3)")
    add("--seconds", type=positive(float), default=1, metavar="S",
        help="the length of a turn (1); wrk rounds it up, and a scrape takes several")
    add("--algorithm", action="append", dest="algorithms", choices=decisions.ALGORITHMS,
        help="only this one, in threads, processes, flood and scrape")
    add("--replay-lines", type=positive(int), default=1_000_000, metavar="N",
        help="the length of the generated log (1000000)")
    add("--markdown", action="store_true", help="print the table as Markdown")
    add("--json", type=Path, metavar="FILE", help="write every figure, with those of each round")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios and their targets as SVG")
    add("--build", type=Path, default=".", metavar="DIR", help="where the programs are (.)")
    add("--folder", type=Path, default="/var/tmp", metavar="DIR",
        help="where the temporary folder goes, which should be on a disk (/var/tmp)")
    return parser


def read_options():
    parser = make_parser()
    options = parser.parse_intermixed_args()
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name}; there are {', '.join(BENCHMARKS)}")
    options.names = options.names or list(BENCHMARKS)
    options.algorithms = options.algorithms or decisions.ALGORITHMS
    return options


def measure(name, options, common):
    """Prints a benchmark's rows as they come. Returns them, and what went wrong or None."""
    rows = []
    with Lab(options, common) as lab:
        try:
            for row in BENCHMARKS[name](lab):
                rows.append(row)
                print(report.table_line(report.cells(row), options.markdown), flush=True)
        except (Failure, OSError, subprocess.TimeoutExpired, http.client.HTTPException) as error:
            print(f"{name} FAILED: {str(error).strip()}{lab.logs()}", file=sys.stderr, flush=True)
            return rows, str(error).strip()
    return rows, None


def conclude(options, machine, results, seconds):
    rows = [row for own, _ in results.values() for row in own]
    failures = {name: failure for name, (_, failure) in results.items() if failure}
    verdicts = [row.met() for row in rows if row.met() is not None]
    print(f"\n{'. '.join(machine.values())}.\n"
          f"Rounds: {options.rounds} of {options.seconds:g} s, in {seconds:.0f} s. "
          f"Targets met: {sum(verdicts)} of {len(verdicts)}."
          + (f" Not measured: {', '.join(failures)}." if failures else ""))
    if options.json:
        options.json.write_text(json.dumps({
            **machine, "rounds": options.rounds, "seconds": options.seconds, "failures": failures,
            "rows": [{"benchmark": name, **row.as_json()}
                     for name, (own, _) in results.items() for row in own]}, indent=1) + "\n")
    if options.chart:
        options.chart.write_text(report.chart(rows))
    return 1 if failures else 0


def main():
    options, start = read_options(), time.monotonic()
    os.umask(0o022)
    exit_on_signals()
    with workspace(options) as common:
        machine = report.describe_machine(common)
        print(report.table_head(options.markdown), flush=True)
        results = {name: measure(name, options, common) for name in options.names}
    return conclude(options, machine, results, time.monotonic() - start)


if __name__ == "__main__":
    sys.exit(main())
