"""The run's only resolver: the tests' stub, which knows the search engine's addresses."""

import contextlib
import itertools
import subprocess

from harness.resolver import Resolver
from lab import server_identity

from .browser import CRAWLER_BLOCKS, ENGINE_ADDRESSES, addresses
from .isolation import cover

FORGERS = 2000


class Home(contextlib.ExitStack):
    """What the stub needs of a test's site."""
    log = "the stub resolver did not start"

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def start(self, *words, stdin):
        return self.enter_context(
            subprocess.Popen(words, stdin=stdin, cwd=self.folder, **server_identity()))


def engine_name(address):
    return f"crawl-{address.replace('.', '-')}.googlebot.com"


@contextlib.contextmanager
def resolver(folder):
    """Most crawlers have no name. Some have an engine's, which does not lead back to them."""
    with Home(folder) as home, Resolver(home, own_network=False) as stub:
        for address in ENGINE_ADDRESSES:
            stub.add(address, engine_name(address))
        for address in itertools.islice(addresses(*CRAWLER_BLOCKS), 0, 10 * FORGERS, 10):
            stub.add(address, engine_name(address), forward=False)
        for name in "resolv.conf", "nsswitch.conf":
            cover(f"/etc/{name}", folder / "resolver" / name)
        yield stub
