"""make install, from a tarball and from a clone."""
import contextlib
import shutil

import pytest

from building import JOBS, files_in, run, unpack
from harness.servers import Server
from harness.site import Site, statuses
from harness.system import SOURCE, need

INSTALLED = {
    "bin/fcgilimit",
    "libexec/fcgilimit/fcgilimit.cgi",
    "etc/fcgilimit.ini",
    "lib/systemd/system/fcgilimit.service",
    "lib/systemd/system/fcgilimit.socket",
    "share/bash-completion/completions/fcgilimit",
    "share/fcgilimit/presets/cgit.ini",
    "share/man/man5/fcgilimit.ini.5",
    "share/man/man8/fcgilimit.8",
}


class InstalledServer(Server):
    """The installed snippet must find the program and the config by itself."""

    def install(self):
        prefix = self.site.folder / "prefix"
        for file in [
            *prefix.glob("share/fcgilimit/servers/*"),
            *prefix.glob("libexec/*/lighttpd-*"),
        ]:
            text = file.read_text().replace("/usr/lib/cgi-bin", str(self.site.cgi_bin))
            file.write_text(text.replace("/run/lighttpd", str(self.site.scratch)))

    def snippet(self, name):
        return f'include "{self.site.folder}/prefix/share/fcgilimit/servers/{name}.conf"'


@pytest.fixture
def site():
    with contextlib.closing(Site()) as site:
        del site.env["FCGILIMIT_CONFIG"]
        yield site


@pytest.fixture
def prefix(site):
    (site.folder / "prefix").mkdir()
    return site.folder / "prefix"


def install(source, build, prefix):
    build.mkdir(exist_ok=True)
    run(source / "configure", f"--prefix={prefix}", "CFLAGS=-O0", cwd=build)
    run("make", JOBS, "install", cwd=build)
    assert INSTALLED - files_in(prefix) == set()


def assert_limits(site, prefix):
    site.program = prefix / "bin/fcgilimit"
    (prefix / "etc/fcgilimit.ini").write_text(
        f"[app]\ncgi = {site.cgi_bin}\n[limit client]\nrate = 3/hour\n"
    )
    for client, snippet in enumerate(["lighttpd", "lighttpd-cgi"], 1):
        server = InstalledServer(site, snippet)
        answers = [server.get("/cgi-bin/probe.cgi?do=hello", client=client) for _ in range(4)]
        assert statuses(answers) == [200, 200, 200, 429]
        assert answers[0].text == "hello\n"
    assert site.totals("client")["refused"] == 2
    assert (prefix / "var/lib/fcgilimit/state.db").stat().st_uid != 0
    site.stop_all()


def test_a_tarball_built_out_of_tree(site, prefix, tarball, tmp_path):
    source, build = unpack(tarball, tmp_path), tmp_path / "build"
    install(source, build, prefix)
    unit = (prefix / "lib/systemd/system/fcgilimit.service").read_text()
    assert f"\nExecStart={prefix}/bin/fcgilimit\n" in unit
    run("make", "uninstall", cwd=build)
    assert files_in(prefix) == set()

    run("make", "install", cwd=build)
    assert_limits(site, prefix)
    edited = (prefix / "etc/fcgilimit.ini").read_text()
    run("make", "install", cwd=build)
    run("make", "uninstall", cwd=build)
    assert (prefix / "etc/fcgilimit.ini").read_text() == edited
    assert {name for name in files_in(prefix) if "var/lib" not in name} == {"etc/fcgilimit.ini"}


def test_a_clone_built_in_tree(site, prefix, tmp_path):
    if not (SOURCE / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    source = tmp_path / "clone"
    run(need("git"), "clone", SOURCE, source)
    run(need("autoreconf"), "--install", cwd=source)
    install(source, source, prefix)
    assert run("git", "status", "--porcelain", cwd=source) == ""
    shutil.rmtree(source)
    assert_limits(site, prefix)
