"""Where a snippet would change more than who runs a program, the server's config test fails."""
import pytest

from harness.servers import Server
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


def test_apache_without_the_module_or_with_both_ways(site):
    assert "a2enmod proxy_fcgi" in objection(site, "apache-proxy-fcgi", without=["proxy_fcgi"])
    assert "FcgidCmdOptions" in objection(site, "apache-fcgid", without=["fcgid"])
    assert "only one" in objection(site, "apache-fcgid", "apache-proxy-fcgi")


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
        (OWN_PHP.replace("@FPM@", "/x"), "may be meant for PHP"),
        (where('$HTTP["url"] =~ "^/cgit(/|$)"', 'cgi.assign = ("" => "")\nalias.url = ()'), None),
        (where(HOST, 'alias.url += ("/cgi-bin/" => "/usr/lib/cgi-bin/")'), None),
    ],
)
def test_other_blocks_beside_debians_cgi_bin(site, config, reason):
    found = objection(site, "lighttpd", extra=CGI_BIN + config)
    assert reason in found if reason else found == ""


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


def test_the_dashboard_is_shut_if_a_later_block_takes_its_password(site):
    site.configure("[limit a]\nrate = 9/min")
    site.write("users", "")
    server = Server(site, "lighttpd-status", extra=MOD_AUTH + where(HOST, login("/private/")))
    assert server.get("/fcgilimit/status", headers={"Host": "a.test"}).status == 403
