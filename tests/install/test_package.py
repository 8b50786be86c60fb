"""The .deb, installed by dpkg and served by Debian's own configs, inside a sandbox."""
import configparser
import contextlib
import json
import pathlib

import pytest

from building import run
from harness.site import statuses
from harness.system import need, until
from sandbox import AS_WEB_USER, Sandbox

STATE = "/var/lib/fcgilimit"
HELLO = "#!/bin/sh\nprintf 'Content-Type: text/plain\\n\\n'\nid -un\n"
SERVERS = {
    "apache2": "apache2ctl -DFOREGROUND",
    "lighttpd": "install -d -o www-data /run/lighttpd; lighttpd -D -f /etc/lighttpd/lighttpd.conf",
    "nginx": "nginx -g 'daemon off;'",
}


@pytest.fixture
def machine(deb, tmp_path):
    with contextlib.closing(Sandbox(tmp_path)) as machine:
        # As if it had never been installed, and with no slow index of the man pages.
        machine.run(
            f"""
            rm -f /var/lib/man-db/auto-update
            dpkg --purge fcgilimit
            rm -rf {STATE} /etc/fcgilimit.* /usr/lib/cgi-bin
            dpkg -i {deb}"""
        )
        yield machine


def add_site(machine):
    machine.write("/usr/lib/cgi-bin/hello.cgi", HELLO, 755)
    machine.write("/var/www/html/app/page.txt", "www-data")
    machine.run("sed -i 's|^rate = .*|rate = 3/hour|; /^burst/d' /etc/fcgilimit.ini")
    machine.run(f'echo "admin:$({need("openssl")} passwd -apr1 secret)" >/etc/fcgilimit.htpasswd')


def read_unit(machine, name):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read_string(machine.run(f"cat /lib/systemd/system/fcgilimit.{name}"))
    return unit[name.title()]


def start_socket(machine):
    """Does what the installed units say, short of their hardening."""
    socket, service = read_unit(machine, "socket"), read_unit(machine, "service")
    path = socket["ListenStream"]
    process = machine.start(
        f"echo $$ >/run/worker.pid; exec {need('systemd-socket-activate')} --listen {path} "
        f"setpriv --reuid {service['User']} --regid {service['Group']} --clear-groups "
        + service["ExecStart"],
        ready=f"test -S {path}",
    )
    machine.run(f"chgrp {socket['SocketGroup']} {path}; chmod {socket['SocketMode']} {path}")
    return process


def start_server(machine, name):
    machine.start(SERVERS[name], ready="curl -s http://127.0.0.1/")


# The location that comes with Debian's fcgiwrap, with one line changed.
def cgi_bin_location():
    example = pathlib.Path(need("/usr/share/doc/fcgiwrap/examples/nginx.conf")).read_text()
    return example.replace("/run/fcgiwrap.socket", "/run/fcgilimit.sock")


def start_nginx(machine, lines=""):
    need("/etc/nginx/sites-available/default")
    machine.run(
        """
        sed -i '/^\\sserver_name _;/r /dev/stdin' /etc/nginx/sites-available/default
        ln -sf ../sites-available/default /etc/nginx/sites-enabled/""",
        cgi_bin_location() + lines + "\n",
    )
    start_server(machine, "nginx")


def assert_limits(machine, path="/cgi-bin/hello.cgi", client=1):
    answers = [machine.get(path, f"--interface 127.0.0.{client}") for _ in range(4)]
    assert statuses(answers) == [200, 200, 200, 429]
    assert answers[0].text == "www-data"
    assert int(answers[3].headers["Retry-After"]) > 0
    # Had a worker fallen back on its own memory, the store would not know.
    limits = json.loads(machine.run("fcgilimit status --json"))["limits"]
    assert limits[0]["refused"] == client


def assert_shows_status(machine):
    for page in ("status", "metrics"):
        assert machine.get(f"/fcgilimit/{page}").status == 401
    assert "<html" in machine.get("/fcgilimit/status", "-u admin:secret").text
    assert "fcgilimit_requests_total" in machine.get("/fcgilimit/metrics", "-u admin:secret").text


def test_lintian_finds_nothing(deb):
    run(need("lintian"), "--fail-on", "error,warning", deb)


def test_it_works_as_shipped_and_enables_only_its_socket(machine):
    machine.run(f"{AS_WEB_USER} fcgilimit check")
    assert machine.run(f"stat -c '%U %a' {STATE}") == "www-data 750"
    assert machine.run("find /etc -type l -name '*fcgilimit*'").split() == [
        "/etc/systemd/system/sockets.target.wants/fcgilimit.socket"
    ]
    assert {"/etc/fcgilimit.ini", "/etc/fail2ban/filter.d/fcgilimit.conf"} <= set(
        machine.run("cat /var/lib/dpkg/info/fcgilimit.conffiles").split()
    )
    assert {
        "/usr/bin/fcgilimit-fetch",
        "/usr/share/bash-completion/completions/fcgilimit",
        "/usr/share/fcgilimit/presets/cgit.ini",
        "/usr/share/man/man1/fcgilimit-fetch.1.gz",
        "/usr/share/man/man5/fcgilimit.ini.5.gz",
        "/usr/share/man/man8/fcgilimit.8.gz",
    } <= set(machine.run("dpkg --listfiles fcgilimit").split())


def test_systemd_accepts_the_units(machine):
    machine.run(
        """install -D -m 644 /usr/share/fcgilimit/sandbox.conf \\
            /etc/systemd/system/fcgilimit.service.d/sandbox.conf"""
    )
    verify = f"{need('systemd-analyze')} verify --man=no fcgilimit.socket fcgilimit.service 2>&1"
    assert "fcgilimit" not in machine.run(verify)


def test_the_service_confines_programs_no_more_than_the_web_servers_do(machine):
    def settings(name):
        return set(machine.run(f"sed -n 's/=.*//p' /lib/systemd/system/{name}.service").split())

    of_servers = (
        settings("apache2") | settings("lighttpd") | settings("nginx") | settings("fcgiwrap")
    )
    assert settings("fcgilimit") - of_servers == {"RestartSec", "StartLimitIntervalSec", "TasksMax"}
    assert "PrivateTmp" not in settings("fcgilimit")


def test_an_upgrade_disables_the_snippet_that_skipped_passwords(machine, deb):
    link = "/etc/apache2/conf-enabled/fcgilimit-cgi.conf"
    machine.run(f"ln -s ../conf-available/fcgilimit-cgi.conf {link}")
    assert "Disabled fcgilimit-cgi" in machine.run(f"dpkg -i {deb}")
    assert not machine.holds(f"test -L {link}")


def test_an_upgrade_moves_lighttpds_dashboard_behind_the_sites_own_blocks(machine, deb):
    enabled = "/etc/lighttpd/conf-enabled"
    machine.run(f"ln -s ../conf-available/06-fcgilimit-status.conf {enabled}; dpkg -i {deb}")
    assert machine.run(f"cd {enabled}; ls -L *fcgilimit*") == "99-fcgilimit-status.conf"


def test_an_upgrade_warns_of_a_clash(machine, deb):
    machine.run("a2enmod proxy_fcgi; a2enconf fcgilimit")
    assert "WARNING" not in machine.run(f"dpkg -i {deb} 2>&1")
    machine.run("a2enmod suexec")
    assert "apache2 will not restart" in machine.run(f"dpkg -i {deb} 2>&1")


def test_removal_keeps_the_keys_and_a_purge_leaves_nothing(machine, deb):
    need("a2enconf"), need("lighty-enable-mod")
    machine.run(
        """
        fcgilimit ban 192.0.2.7
        a2enconf fcgilimit-fcgid
        lighty-enable-mod fcgilimit"""
    )
    enabled = "find /etc/apache2 /etc/lighttpd -type l -name '*fcgilimit*'"
    machine.run(f"dpkg -i {deb}")
    assert len(machine.run(enabled).split()) == 2
    machine.run("dpkg --remove fcgilimit")
    assert machine.run(enabled) == ""
    machine.run(f"dpkg -i {deb}")
    assert "192.0.2.7" in machine.run("fcgilimit bans")
    machine.run("dpkg --purge fcgilimit")
    assert machine.run("find /etc /var/lib/ /usr/lib/systemd -name '*fcgilimit*'") == ""


@pytest.mark.parametrize("command", ["status", "key add partner --plan paid"])
def test_root_leaves_a_store_that_workers_can_use(machine, command):
    add_site(machine)
    machine.run("sed -i '/^rate = /a rate.paid = 9/hour' /etc/fcgilimit.ini")
    output = machine.run(f"umask 077; fcgilimit {command}")
    assert machine.run(f"find {STATE} ! -user www-data -o -perm /o=rwx") == ""
    start_socket(machine)
    start_nginx(machine)
    assert_limits(machine)
    if command != "status":
        assert machine.get("/cgi-bin/hello.cgi", f"-H 'X-API-Key: {output}'").remaining == 8


def test_stopping_the_service_lets_a_request_finish(machine):
    add_site(machine)
    slow = "touch /run/lock/begun\nuntil [ -e /run/go ]; do sleep 0.05; done\nid"
    machine.write("/usr/lib/cgi-bin/slow.cgi", HELLO.replace("id -un", slow + " -un"), 755)
    worker = start_socket(machine)
    start_nginx(machine)
    client = machine.start(
        "curl -fsS -o /run/answer http://127.0.0.1/cgi-bin/slow.cgi", "test -e /run/lock/begun"
    )
    machine.run("kill -TERM $(cat /run/worker.pid); sleep 0.3; touch /run/go")
    until(lambda: client.poll() is not None)
    assert machine.run("cat /run/answer") == "www-data"
    assert worker.wait(30) == 0


@pytest.mark.parametrize(
    "snippet, modules", [("fcgilimit", "proxy_fcgi cgid"), ("fcgilimit-fcgid", "fcgid cgid")]
)
def test_apache(machine, snippet, modules):
    need("a2enconf"), need("/etc/apache2/mods-available/fcgid.load")
    add_site(machine)
    machine.run(f"a2dismod -f fcgid cgid; a2enmod {modules}; a2enconf {snippet} fcgilimit-status")
    if "proxy_fcgi" in modules:
        start_socket(machine)
    start_server(machine, "apache2")
    assert_limits(machine)
    assert_shows_status(machine)


# Debian's "proxy" would answer before fcgilimit was asked.
@pytest.mark.parametrize("others", ["", "auth fastcgi proxy"])
@pytest.mark.parametrize("snippet", ["fcgilimit", "fcgilimit-cgi"])
def test_lighttpd(machine, snippet, others):
    need("lighty-enable-mod")
    add_site(machine)
    machine.run(f"lighty-enable-mod cgi {snippet} fcgilimit-auth fcgilimit-status {others}")
    if others:
        machine.write(
            "/etc/lighttpd/conf-enabled/50-app.conf",
            """
            $SERVER["socket"] == "127.0.0.1:8080" {
                $HTTP["url"] =^ "/app/" {
                    fastcgi.server = ()
                    alias.url = ("/app/proxied/" => "/var/www/html/app/")
                }
            } else $HTTP["url"] =^ "/app/proxied/" {
                proxy.server = ("" => (("host" => "127.0.0.1", "port" => 8080)))
            }
            """,
        )
    start_server(machine, "lighttpd")
    assert_limits(machine)
    assert_limits(machine, "/app/proxied/page.txt" if others else "/app/page.txt", client=2)
    assert_shows_status(machine)


def test_nginx(machine):
    add_site(machine)
    start_socket(machine)
    start_nginx(
        machine,
        """
        include snippets/fcgilimit-status.conf;
        include snippets/fcgilimit-auth.conf;
        location /app/ { include snippets/fcgilimit-auth-location.conf; }""",
    )
    assert_limits(machine)
    assert_limits(machine, "/app/page.txt", client=2)
    assert_shows_status(machine)
