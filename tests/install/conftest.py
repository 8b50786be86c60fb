import os
import pathlib

import pytest

from building import run, unpack
from harness.system import need


@pytest.fixture(scope="session")
def tarball():
    if "FCGILIMIT_TARBALL" not in os.environ:
        pytest.fail("run these tests with: make check-install")
    return pathlib.Path(os.environ["FCGILIMIT_TARBALL"])


@pytest.fixture(scope="session")
def deb(tarball, tmp_path_factory):
    if os.environ.get("FCGILIMIT_DEB"):
        return pathlib.Path(os.environ["FCGILIMIT_DEB"]).resolve()
    need("dh")
    source = unpack(tarball, tmp_path_factory.mktemp("deb"))
    run("./configure", cwd=source)
    run("make", "deb", cwd=source, DEB_BUILD_OPTIONS="nocheck noopt")
    [package] = source.glob("*.deb")
    return package
