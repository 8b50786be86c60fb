"""The presets, in front of the real programs."""
import gzip
import re

import pytest

from harness.apps import add_git_apps, browse, git, multipart
from harness.servers import Server
from harness.site import FORM
from harness.system import SOURCE

CGIT, GITWEB = "/cgi-bin/cgit.cgi", "/cgi-bin/gitweb.cgi"
TARBALL = b"\x1f\x8b"

# Each spelling, with what the real program answers to it.
CGIT_COSTLY = [
    ("/repo/snapshot/main.tar.gz", TARBALL),
    ("/repo/%73napshot/main.tar.gz", TARBALL),
    ("?url=repo/snapshot/main.tar.gz", TARBALL),
    ("?r=repo&p=snapshot&path=main.tar.gz", TARBALL),
    ("/repo/info/refs?url=repo/snapshot/main.tar.gz", TARBALL),
    ("?url&repo/snapshot/main.tar.gz", TARBALL),
    ("?=url=repo/snapshot/main.tar.gz", TARBALL),
    ("?r=repo&p&diff", b"diffstat"),
    ("?%75rl=repo%2Fsnapshot/main.tar.gz", TARBALL),
    ("/repo/blame/README", b"class='blame"),
    ("?url=repo/blame/README", b"class='blame"),
    ("?r=repo&p=blame&path=README", b"class='blame"),
    ("/repo/diff/", b"diffstat"),
    ("/repo/commit/", b"diffstat"),
    ("?url=repo/commit", b"diffstat"),
    ("?r=repo&p=diff", b"diffstat"),
    ("/repo/rawdiff/", b"diff --git"),
    ("?r=repo&p=rawdiff", b"diff --git"),
    ("/repo/patch/", b"diff --git"),
    ("/repo/log/?qt=grep&q=README", b"Add README"),
]
GITWEB_COSTLY = [
    ("?p=repo;a=snapshot;h=HEAD", TARBALL),
    ("?p=repo&%61=%73napshot&h=HEAD", TARBALL),
    ("?p=repo;a=%u0073napshot;h=HEAD", TARBALL),
    ("/repo/snapshot/HEAD.tar.gz", TARBALL),
    ("?p=repo;a=blame;f=README", b"blame_table"),
    ("/repo/blame/HEAD:/README", b"blame_table"),
    ("?p=repo;a=blame_incremental;f=README", b"blame_table"),
    ("?p=repo;a=commitdiff", b"diff --git"),
    ("/repo/commitdiff_plain/HEAD", b"diff --git"),
    ("/repo/first..HEAD:/README", b"diff --git"),
    ("?p=repo;a=patch", b"diff --git"),
    ("?p=repo;a=search;st=grep;s=Hello", b"README"),
    ("/repo/search?s=README", b"README"),
]


def use_presets(site, apps="", **changes):
    """The shipped config and all of the presets. `changes` are pairs of texts for some of them."""
    shipped = (SOURCE / "etc/fcgilimit.ini").read_text()
    site.configure(shipped.replace("/usr/lib/cgi-bin", "cgi-bin"), app="")
    site.write("fcgilimit.d/apps.ini", apps)
    for preset in SOURCE.glob("etc/presets/*"):
        text = preset.read_text()
        assert not re.search(r"^\[(app|server|store)", text, re.M)
        old, new = changes.get(preset.stem, ("", ""))
        assert old in text
        site.write(f"fcgilimit.d/{preset.name}", text.replace(old, new))
    assert "takes the place of none" not in site.run("check").stdout


def use_lanes(site):
    """Limits written by hand, as an admin may have them from before the fair queue."""
    use_presets(site)
    for lanes in SOURCE.glob("tests/e2e/lanes/*"):
        site.write(f"fcgilimit.d/{lanes.name}", lanes.read_text())


def exhaust_strangers_budget(site, name):
    while site.run("take", f"{name}-costly", "192.0.2.1", status=None).returncode == 0:
        pass


@pytest.mark.parametrize(
    "name, program, costly, plain",
    [
        (
            "cgit",
            CGIT,
            CGIT_COSTLY,
            ["/", "/repo/", "/repo/log/", "/repo/tree/README", "/repo/refs/"],
        ),
        (
            "gitweb",
            GITWEB,
            GITWEB_COSTLY,
            ["", "?p=repo", "?p=repo;a=log", "/repo/tree", "/repo/HEAD:/README"],
        ),
    ],
)
def test_every_costly_spelling_shares_one_budget(site, name, program, costly, plain):
    add_git_apps(site)
    use_lanes(site)
    server = Server(site, "nginx")
    requests = [(program + page, None, {}, proof) for page, proof in costly]
    if name == "gitweb":
        body, kind = multipart(p="repo", a="snapshot", h="HEAD")
        requests += [
            (program, b"p=repo&a=snapshot&h=HEAD", {"Content-Type": FORM}, TARBALL),
            (program, body, {"Content-Type": kind}, TARBALL),
        ]
    else:
        requests += [(program + costly[0][0], b"", {}, TARBALL)]
    for number, (*request, proof) in enumerate(requests):
        assert proof in server.get(*request, client=number + 2).body, request
    assert site.totals(f"{name}-costly")["allowed"] == len(requests)

    exhaust_strangers_budget(site, name)
    other = CGIT + CGIT_COSTLY[0][0] if name == "gitweb" else GITWEB + GITWEB_COSTLY[3][0]
    assert server.get(other).body.startswith(TARBALL)
    assert (
        "Set-Cookie"
        not in server.get("/cgi-bin/probe.cgi?do=raw&text=Content-Type:text/html||").headers
    )
    for number, (*request, _) in enumerate(requests):
        assert server.get(*request, client=number + 100).status == 429, request
    assert [server.get(program + page).status for page in plain] == [200] * len(plain)

    cookie = server.get(program + plain[0]).headers["Set-Cookie"].split(";")[0]
    snapshot = server.get(program + costly[0][0], headers={"Cookie": cookie})
    assert b"Hello" in gzip.decompress(snapshot.body)
    if name == "cgit":
        git("clone", server.url + CGIT + "/repo", site.folder / "clone")
        assert (site.folder / "clone/README").read_text() == "Hello\n"


def test_a_first_time_browser_gets_in_by_itself(site):
    add_git_apps(site)
    use_lanes(site)
    server = Server(site, "lighttpd")
    exhaust_strangers_budget(site, "cgit")
    assert "diffstat" in browse(site, server.url + CGIT + "/repo/commit/")
    assert site.totals("cgit-costly")["refused"] == 2  # the last take, and the browser's first try


def test_git_over_http(site):
    add_git_apps(site)
    (site.cgi_bin / "git").symlink_to("/usr/lib/git-core/git-http-backend")
    app = f"cgi = {site.cgi_bin}/git\nenv = GIT_PROJECT_ROOT={site.folder}/repos\n"
    use_presets(
        site, f"[app git]\n{app}env = GIT_HTTP_EXPORT_ALL=1", git=("= 60/10min", "= 2/10min")
    )
    url = Server(site, "nginx").url + "/cgi-bin/git/repo"
    git("clone", url, site.folder / "clone")
    git("-C", site.folder / "clone", "fetch")
    assert "Limited to 2 requests per 10 minutes" in git("ls-remote", url, check=False).stderr
    assert site.totals("git-packing")["allowed"] >= 2
    assert site.totals("workers")["allowed"] == site.totals("git-sessions")["allowed"]


def test_a_login_form(site):
    use_presets(site)
    (site.cgi_bin / "login.cgi").symlink_to("probe.cgi")
    server = Server(site, "apache-proxy-fcgi")

    def log_in(user, password, client):
        return server.get(
            "/cgi-bin/login.cgi?do=login",
            f"user={user}&password={password}".encode(),
            {"Content-Type": FORM},
            client,
        ).status

    assert log_in("ann", "right", 2) == 302
    assert [log_in("ann", "guess", client) for client in range(3, 9)] == [200] * 5 + [429]
    assert server.get("/cgi-bin/login.cgi?user=ann&password=guess", client=9).status == 429
    assert log_in("ann", "right", 2) == 302
    assert [log_in(f"user{number}", "guess", 10) for number in range(30)] == [200] * 20 + [429] * 10
    assert [ban["client"] for ban in site.json("bans")["automatic"]] == ["127.0.0.10"]
    assert server.get("/cgi-bin/login.cgi", client=10).status == 200


def test_an_api(site):
    use_presets(site)
    worker, api = site.serve(), "/cgi-bin/api.cgi/"
    free, paid = (
        site.run("key", "add", plan, "--plan", plan).stdout.strip() for plan in ("free", "paid")
    )

    def left(endpoint, **params):
        found = re.search(
            r'"api-calls";a=(\d+)',
            worker.ask(api + endpoint, **params).headers.get("RateLimit", ""),
        )
        return found and int(found[1])

    assert [left(end, ip="198.51.100.1") for end in ["users", "health", "search", "export"]] == [
        59,
        59,
        54,
        4,
    ]
    assert worker.ask(api + "search/health", ip="198.51.100.1").status == 429
    assert (left("search", HTTP_X_API_KEY=free), left("export", HTTP_X_API_KEY=paid)) == (295, 5950)
    assert left("export", ip="192.0.2.1") is None
    assert site.totals("client")["allowed"] == 0
    worker.ask(api + "../probe.cgi", ip="198.51.100.2", SCRIPT_NAME=api)
    assert site.totals("client")["allowed"] == 1
