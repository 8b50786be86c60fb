"""fcgilimit changes who runs a program, and nothing else: each site, bare and by each way in."""
import base64
import hashlib
import re

import pytest

from harness.apps import add_dokuwiki, add_git_apps, start_fcgiwrap, start_php
from harness.servers import Server
from harness.system import SOURCE, need
from sites import apache, lighttpd, nginx

CASES = [
    pytest.param(setup, way, id=f"{way}: {setup.name}")
    for family in (apache, lighttpd, nginx)
    for setup in family.SETUPS
    for way in setup.ways or family.WAYS
]
ANN = {"Authorization": "Basic " + base64.b64encode(b"ann:secret").decode()}
HERE = "Include /usr/share/fcgilimit/servers/apache-here.conf"
INSTEAD = "<IfDefine FCGILIMIT_HANDLER>\nSetHandler ${FCGILIMIT_HANDLER}\n</IfDefine>\n"
SERVICE = "/run/fcgilimit.sock"
LIGHTTPD_PHP_WORKER = """"socket" => "/run/lighttpd/fcgilimit-php.sock",
    "bin-path" => "/usr/bin/fcgilimit -c /etc/fcgilimit.ini", "max-procs" => 1,
    "bin-environment" => ("FCGILIMIT_APP" => "php")"""

# What differs from one request to the next, and what the manual says that fcgilimit changes.
UNEQUAL_VARIABLES = re.compile(
    r"^(REMOTE_PORT|SERVER_PORT|RATELIMIT_PLAN|RATELIMIT_CLIENT|FCGI_ROLE|proxy-nokeepalive"
    r"|FCGILIMIT_(CONFIG|FOR_cgi-script|NUL_cgi-script|MAX_BODY))=.*\n",
    re.M,
)
CLOCKS_AND_TOKENS = re.compile(r"\d\d:\d\d(:\d\d)?|\b\d{10}\b|\b[0-9a-f]{32}\b")
UNEQUAL_HEADERS = re.compile(
    "(x-)?ratelimit|date|last-modified|expires|content-length|transfer-encoding|accept-ranges"
)


def lay_out(site, setup):
    """The same scripts and files for every site, and what this one adds."""
    cgi, php = ((site.cgi_bin / name).read_text() for name in ("show.cgi", "show.php"))
    for name in ["admin.cgi", "sub/show.cgi", "odd 100%.cgi"]:
        site.write(f"cgi-bin/{name}", cgi, 0o755)
    for name in ["app/show.cgi", "app/off.cgi", "app/sub/show.cgi", "php/show.cgi"]:
        site.write(f"www/{name}", cgi, 0o755)
    for name in ["show.cgi", "show.fcgi"]:
        site.write(f"www/app/uploads/{name}", cgi, 0o755)
    for name in [
        "app/show.php",
        "app/show.phtml",
        "php/show.php",
        "php/show.phtml",
        "php/admin.php",
    ]:
        site.write(f"www/{name}", php)
    for folder in "cgi-bin", "www/app":
        site.write(f"{folder}/style.css", "p {}")
        site.write(f"{folder}/executable.css", "p {}", 0o755)
    site.write("cgi-bin/executable.php", php, 0o755)
    site.write("www/app/show.pl", cgi.partition("\n")[2])
    site.write("www/page.html", "A page")
    site.write("users", "ann:{SHA}" + base64.b64encode(hashlib.sha1(b"secret").digest()).decode())
    for name, text in setup.files.items():
        text = text.replace("@INSTEAD@", INSTEAD).replace("/var/www/html", str(site.folder / "www"))
        site.write(name, text, 0o755 if text.startswith("#!") else 0o644)


def add_packages(site, setup):
    """Gives Debian's apps something to show. Returns the settings that PHP needs for it."""
    if "cgit" in setup.name:
        add_git_apps(site)
    if "awstats" in setup.name:
        need("/usr/lib/cgi-bin/man/man2html"), need("/usr/lib/cgi-bin/awstats.pl")
        site.write(
            "www/awstats.conf",
            f'SiteDomain="a"\nLogFile="/dev/null"\nLogFormat=1\nDirData="{site.scratch}"',
        )
    return add_dokuwiki(site) if "DokuWiki" in setup.name else []


def write_config(site, setup, fpm):
    """The shipped config, and a file beside it."""
    shipped = (SOURCE / "etc/fcgilimit.ini").read_text()
    if not setup.options.get("debian"):
        shipped = shipped.replace("/usr/lib/cgi-bin", "cgi-bin")
    site.configure(shipped, app="")
    apps = setup.apps.replace("@FPM@", fpm).replace("/var/www/html", str(site.folder / "www"))
    site.write("fcgilimit.d/apps.ini", apps)
    site.run("check")


def fill_in(text, family, way, sockets):
    """With no way in, it is the bare site."""
    cgi, php = sockets["cgi"], sockets["fpm"]
    if way:
        cgi = SERVICE
        php = SERVICE
    if family == "apache":
        php += "|fcgi://fcgilimit" if way else "|fcgi://localhost"
    naming = {"apache": r"SetEnv FCGILIMIT_APP \1", "nginx": r"fastcgi_param FCGILIMIT_APP \1;"}
    text = re.sub("@APP (.*?)@", naming.get(family, "") if way else "", text)

    repeated = way in (apache.SERVICE, apache.BOTH)
    text = text.replace("@MAX_BODY@", "SetEnv FCGILIMIT_MAX_BODY 1000" if repeated else "")
    if family == "lighttpd" and way:
        text = text.replace('"socket" => "@PHP@"', LIGHTTPD_PHP_WORKER)

    def mapping(mark):
        keys = ", ".join(f'"{key}" => fcgilimit' for key in mark[1].split())
        return f"fastcgi.map-extensions += ({keys})" if way else ""

    text = re.sub("@MAP(.*?)@", mapping, text)
    asking = "include /usr/share/fcgilimit/servers/nginx-auth-location.conf;"
    for mark, line in {"@HERE@": HERE, "@INSTEAD@": INSTEAD, "@ASK@": asking}.items():
        text = text.replace(mark, line if way else "")
    return text.replace("@CGI@", cgi).replace("@PHP@", php).replace("@FPM@", sockets["fpm"])


def start(site, setup, family, way, sockets, fcgid):
    options = {
        name: fill_in(value, family, way, sockets) if isinstance(value, str) else value
        for name, value in setup.options.items()
    }
    if fcgid:
        options["modules"] = [*options.get("modules", []), "fcgid"]
    config = fill_in(setup.config, family, way, sockets)
    return Server(site, *(way or "").split(), family=family, extra=config, cgi_bin=False, **options)


def comparable(answer, server):
    text = UNEQUAL_VARIABLES.sub("", answer.body.decode(errors="replace"))
    text = CLOCKS_AND_TOKENS.sub("_", text).replace(f":{server.port}", ":PORT")
    text = text.replace("CONTENT_LENGTH=0\n", "")  # which mod_fcgid adds
    if server.family == "lighttpd":  # which gives a program no PATH at all
        text = text.replace("PATH=/usr/local/bin:/usr/bin:/bin\n", "")
    # PHP is told the name that Apache has for its server.
    text = text.replace("fcgi://fcgilimit", "fcgi://localhost")
    headers = {
        f"{name.lower()}: {value}".replace(f":{server.port}", ":PORT")
        for name, value in answer.headers.items()
        if not UNEQUAL_HEADERS.match(name.lower()) and "DokuWiki=" not in value
    }
    return {answer.status, *headers, *text.splitlines()}


def assert_same(bare, limited, way, ask, login):
    url = ask.url.replace("/var/www/html", str(bare.www))
    headers = {"Host": "example.org", **login, **ask.headers}
    before, after = (server.get(url, ask.body, headers, ask.client) for server in (bare, limited))
    assert before.status == (ask.ann if login and ask.ann else ask.stranger), url
    if after.headers["Content-Type"] == "application/problem+json":
        # What cannot be run gets an error of ours, in place of that of fcgiwrap or mod_cgi.
        assert after.status == before.status or {after.status, before.status} <= {
            403,
            404,
            500,
        }, url
        return
    assert comparable(after, limited) ^ comparable(before, bare) == set(), url
    if after.status == 200:
        assert ask.shows in after.body.decode(errors="replace"), url
        is_limited = ask.limited and (not ask.needs or ask.needs in way)
        assert ("X-RateLimit-Remaining" in after.headers) == is_limited, url


@pytest.mark.parametrize("setup, way", CASES)
def test_the_site_is_the_same(site, setup, way):
    family = way.split("-")[0]
    lay_out(site, setup)
    php_settings = add_packages(site, setup)
    sockets = {"fpm": str(site.scratch / "php.sock"), "cgi": ""}
    if re.search("@PHP@|@FPM@", setup.config + setup.apps):
        start_php(site, sockets["fpm"], settings=php_settings)
    if family == "nginx":
        sockets["cgi"] = str(start_fcgiwrap(site))
    write_config(site, setup, sockets["fpm"])
    bare, limited = (
        start(site, setup, family, each, sockets, "apache-fcgid" in way) for each in (None, way)
    )
    for ask in setup.asks:
        for login in {}, ANN:
            assert_same(bare, limited, way, ask, login)
    if way.endswith("-auth"):
        assert site.totals("client")["allowed"] >= len(setup.asks)


def test_there_are_enough_sites():
    assert sum(len(family.SETUPS) for family in (apache, lighttpd, nginx)) >= 30


def test_plain_cgi_in_the_place_of_a_program_under_apache(site):
    lay_out(site, apache.SETUPS[0])
    server = Server(site, family="apache", extra=apache.ALIAS + apache.within("Files admin.cgi"))
    before = server.get("/cgi-bin/admin.cgi/more?a+b", headers=ANN).env

    (site.cgi_bin / "admin.cgi").rename(site.folder / "admin.cgi")
    stand_in = f"export FCGILIMIT_CONFIG={site.config} FCGILIMIT_APP=a\nexec {site.plain_program}"
    site.write("cgi-bin/admin.cgi", f'#!/bin/sh\n{stand_in} "$@"', 0o755)
    site.configure("[app a]\ncgi = admin.cgi\n[limit a]\nrate = 1/min", app="")
    assert server.get("/cgi-bin/admin.cgi/more").status == 401
    after = server.get("/cgi-bin/admin.cgi/more?a+b", headers=ANN).env
    for name in "(user) (arguments) SCRIPT_NAME PATH_INFO PATH_TRANSLATED REMOTE_USER".split():
        assert after[name] == before[name]
    assert "HTTP_AUTHORIZATION" not in after
    assert server.get("/cgi-bin/admin.cgi", headers=ANN).status == 429
