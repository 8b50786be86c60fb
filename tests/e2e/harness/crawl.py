"""A site with the shipped limits that a crawl overwhelms, and that needs next to no CPU.

Its app is PHP with two children, whose page /cgi-bin/app.php/log/N sleeps for a tenth of a second.
"""
import collections
import concurrent.futures
import contextlib
import threading

from .apps import start_php
from .site import address
from .system import SOURCE, until

SHIPPED = (SOURCE / "etc/fcgilimit.ini").read_text()
SHIPPED_LIMITS = SHIPPED[SHIPPED.index("[limit") :]
BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
APP = "/cgi-bin/app.php"
PAGE = """<?php
if (str_contains($_SERVER['REQUEST_URI'], '/log/')) usleep(100000);
header('X-Root: ' . ($_SERVER['DOCUMENT_ROOT'] ?? ''));
echo '<title>The app</title><link rel=icon href=data:,><p id=app>', htmlspecialchars(
    "{$_SERVER['REQUEST_METHOD']} {$_SERVER['REQUEST_URI']} " . ($_SERVER['HTTP_COOKIE'] ?? ''));
echo '<p id=far style="margin: 300vh 0">The part that was linked to';
"""


def slow_site(site, more=""):
    """Configures the site. `more` is added to the config."""
    start_php(site, site.scratch / "php.sock")
    site.write(APP[1:], PAGE, 0o755)
    app = f"fastcgi = scratch/php.sock\nscripts = {site.cgi_bin}"
    return site.configure(SHIPPED_LIMITS + more, app=app)


def ask(worker, url, accept=BROWSER, **params):
    return worker.ask(APP + url, script="app.php", HTTP_ACCEPT=accept, **params)


@contextlib.contextmanager
def crawl(site, one_request, rate=100):
    """Calls one_request(N) at that rate. Yields a count of statuses once that is too much."""
    over, seen = threading.Event(), collections.Counter()

    def run():
        with concurrent.futures.ThreadPoolExecutor(400) as pool:
            for number in range(rate * 60):
                pool.submit(lambda n=number: seen.update([one_request(n).status]))
                if over.wait(1 / rate):
                    break

    running = site.background.submit(run)
    try:
        until(lambda: site.json("status")["overflowing_flows"] > 0, patience=30)
        yield seen
    finally:
        over.set()
        running.result()


def crawl_of_log(site, server=None, query="", **params):
    """Pages under /log/ overflow meanwhile, also on `server`. It has a worker of its own."""
    worker = site.serve()
    if server:
        params["DOCUMENT_ROOT"] = server.get(APP).headers["X-Root"]
    return crawl(site, lambda n: ask(worker, f"/log/{n}{query}", ip=address(4096 + n), **params))
