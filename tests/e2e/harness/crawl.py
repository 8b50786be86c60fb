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
echo '<title>The app</title><p id=app>', htmlspecialchars(
    "{$_SERVER['REQUEST_METHOD']} {$_SERVER['REQUEST_URI']} " . ($_SERVER['HTTP_COOKIE'] ?? ''));
"""


def slow_site(site, more=""):
    """Configures the site. `more` is added to the config."""
    start_php(site, site.scratch / "php.sock")
    site.write(APP[1:], PAGE, 0o755)
    app = f"fastcgi = scratch/php.sock\nscripts = {site.cgi_bin}"
    return site.configure(SHIPPED_LIMITS + more, app=app)


def ask(worker, url, accept=BROWSER, **params):
    """Straight to a worker, but of the same kind as a request for APP + `url` through a Server."""
    root = worker.site.folder / "www"
    params = {"HTTP_ACCEPT": accept, "DOCUMENT_ROOT": root, **params}
    return worker.ask(APP + url, script="app.php", **params)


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


def crawl_of_log(site, **params):
    """Pages under /log/ overflow meanwhile, for strangers. It has a worker of its own."""
    worker = site.serve()
    return crawl(site, lambda n: ask(worker, f"/log/{n}", ip=address(0x1000 + n), **params))
