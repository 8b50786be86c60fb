import contextlib

import pytest

from harness.site import Site


@pytest.fixture
def new_site():
    with contextlib.ExitStack() as sites:
        yield lambda: sites.enter_context(contextlib.closing(Site()))


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def serve(site):
    """Writes the config and starts a worker on it."""
    return lambda *arguments, **options: site.configure(*arguments, **options).serve()


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput") and reporter.stats.get("skipped"):
        print("Some tests were skipped for want of a program: ./bootstrap test installs them all.")
