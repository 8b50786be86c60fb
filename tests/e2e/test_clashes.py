"""Where a snippet would change more than who runs a program, the server's config test fails."""
import base64
import hashlib

import pytest

from harness.servers import Server
from sites.apache import LOGIN, within
from sites.lighttpd import CGI_BIN, MOD_AUTH, MOD_CGI, OWN_PHP, login, where

HOST = '$HTTP["host"] == "a.test"'
APP = '$HTTP["url"] =^ "/app/"'
HAND_OVER = 'cgi.assign = (".cgi" => "")\nfastcgi.map-extensions += (".cgi" => fcgilimit)'


def objection(site, *names, **options):
    site.configure("[limit a]\nrate = 9/min")
    return Server(site, *names, start=False, cgi_bin=False, **options).config_test()


@pytest.mark.parametrize("snippet", ["apache-proxy-fcgi", "apache-fcgid"])
def test_suexec(site, snippet):
    assert "wrong user" in objection(site, snippet, modules=["suexec"])
    assert objection(site, snippet, modules=["suexec"], first="Define FCGILIMIT_BY_HAND") == ""


def test_apache_without_the_module(site):
    assert "a2enmod proxy_fcgi" in objection(site, "apache-proxy-fcgi", without=["proxy_fcgi"])
    assert "FcgidCmdOptions" in objection(site, "apache-fcgid", without=["fcgid"])


@pytest.mark.parametrize("snippet", ["lighttpd", "lighttpd-cgi"])
@pytest.mark.parametrize(
    "config, reason",
    [
        ("", "lighty-enable-mod cgi"),
        (CGI_BIN.replace('"" => ""', '".pl" => "/usr/bin/perl"'), "lighty-enable-mod cgi"),
        (CGI_BIN.replace('"" => ""', '"" => "/usr/bin/perl"'), "lighty-enable-mod cgi"),
        (CGI_BIN.replace("/usr/lib/cgi-bin/", "/srv/cgi/"), "lighty-enable-mod cgi"),
        (CGI_BIN + where(HOST, 'alias.url = ("/cgi-bin/" => "/srv/")'), "another folder"),
    ],
    ids=["no CGI", "static files", "an interpreter", "another folder", "a host's own folder"],
)
def test_a_cgi_bin_that_is_not_debians(site, snippet, config, reason):
    assert reason in objection(site, snippet, extra=config)


@pytest.mark.parametrize(
    "config, reason",
    [
        (where(HOST, "cgi.assign = ()"), "needs a fastcgi.map-extensions too"),
        (where('$HTTP["url"] =~ "^/cgi-bin/docs?/"', "cgi.assign = ()"), "needs a fastcgi.map"),
        (where('$HTTP["url"] =~ "^/a|/cgi-bin/"', "cgi.assign = ()"), "needs a fastcgi.map"),
        (where(HOST, 'fastcgi.server = (".x" => (("socket" => "/x")))'), "hides fcgilimit's"),
        ('cgi.execute-x-only = "enable"', "holds only for mod_cgi"),
        (OWN_PHP.replace("@FPM@", "/x"), None),
        (where('$HTTP["url"] =~ "^/cgit(/|$)"', 'cgi.assign = ("" => "")\nalias.url = ()'), None),
        (where(HOST, 'alias.url += ("/cgi-bin/" => "/usr/lib/cgi-bin/")'), None),
    ],
)
def test_other_blocks_beside_debians_cgi_bin(site, config, reason):
    found = objection(site, "lighttpd", extra=CGI_BIN + config)
    assert reason in found if reason else found == ""


@pytest.mark.parametrize("others", [[], ["lighttpd-auth", "lighttpd-status"]])
def test_php_that_comes_before_cgi(site, others):
    php = OWN_PHP.replace("@FPM@", "/x")
    assert "PHP's own server" in objection(site, "lighttpd", *others, extra=php + CGI_BIN)
    assert objection(site, "lighttpd", *others, extra=CGI_BIN + php) == ""


def test_lighttpd_by_hand(site):
    def check(config, **options):
        return objection(site, "lighttpd-by-hand", extra=MOD_CGI + config, **options)

    php = OWN_PHP.replace("@FPM@", "/x")
    assert check(php + where(APP, HAND_OVER)) == ""
    assert 'hides the main config\'s fastcgi.map-extensions for ".phtml"' in check(
        where(APP, HAND_OVER) + php
    )
    assert "has no cgi.assign for it" in check(where(APP, HAND_OVER.replace(".cgi", ".pl", 1)))
    assert "mod_fastcgi before mod_cgi" in check(where(APP, HAND_OVER), first=MOD_CGI)


def test_nginx_says_if_rewrites_above_the_snippet_take_its_question(site):
    site.configure("[limit a]\nrate = 9/min")
    site.write("www/page.html", "A page")
    site.write("www/app/a.txt", "A file")
    fallback = "if (!-e $request_filename) { rewrite ^ /page.html last; }"
    asking = "location /app/ { include /usr/share/fcgilimit/servers/nginx-auth-location.conf; }"
    answer = Server(site, "nginx-auth", first=fallback, extra=asking).get("/app/a.txt")
    assert answer.status == 500 and b"above the rewrite rules" in answer.body


def who_sees_the_dashboard(site, snippets, **options):
    site.configure("[limit a]\nrate = 9/min")
    digest = base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
    site.write("users", "ann:{SHA}" + digest)
    site.write("fcgilimit.htpasswd", "admin:{SHA}" + digest)
    server = Server(site, *snippets, **options)

    def sees(user):
        basic = "Basic " + base64.b64encode(f"{user}:secret".encode()).decode()
        headers = {"Host": "a.test", **({"Authorization": basic} if user != "anyone" else {})}
        return server.get("/fcgilimit/status", headers=headers).status == 200

    return list(filter(sees, ["anyone", "ann", "admin"]))


@pytest.mark.parametrize("way", ["apache-proxy-fcgi", "apache-fcgid"])
@pytest.mark.parametrize(
    "rules, users",
    [
        ("Require all granted", ["admin"]),
        (LOGIN, ["admin"]),
        ("Require ip 127.0.0.2", []),
        ("Satisfy Any\nAllow from all", []),
    ],
    ids=["open", "a password", "an address", "satisfy any"],
)
def test_a_virtual_host_cannot_open_apaches_dashboard(site, way, rules, users):
    host = within("VirtualHost *:@PORT@", within("Location /", rules))
    assert who_sees_the_dashboard(site, [way, "apache-status"], extra=host) == users


def test_a_virtual_host_cannot_open_lighttpds_dashboard(site):
    own = where(HOST, MOD_AUTH.partition("\n")[2] + login() + HAND_OVER)
    snippets = ["lighttpd", "lighttpd-status"]
    assert who_sees_the_dashboard(site, snippets, extra=own) == ["admin"]
    assert "dashboard's password" in objection(
        site, "lighttpd-status", last=own.replace(HAND_OVER, "")
    )
    assert who_sees_the_dashboard(site, snippets, last=where(HOST, login("/private/"))) == []
