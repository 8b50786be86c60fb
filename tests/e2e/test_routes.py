"""The web server chooses the app, and the config only says what may be run."""
import pytest

from harness.apps import start_php
from harness.site import FORM

LIMIT = "[limit a]\nrate = 1000/min\n"


@pytest.fixture
def apps(site):
    """Writes the apps, each of which says its name, and returns a way to ask which one answers."""
    for name in "srv/tool.cgi", "srv/other.cgi":
        site.write(name, (site.cgi_bin / "show.cgi").read_text(), 0o755)
    for name in "www/a/page.php", "www/b/page.php", "www/a/notes.txt":
        site.write(name, (site.cgi_bin / "show.php").read_text())
    site.write("www/a/upload.php", "#!/bin/sh\necho\ntouch $HOME/executed", 0o755)

    def configure(**sections):
        text = "".join(
            f"[app {name.strip('_')}]\n{lines}\nenv = APP={name}\n"
            for name, lines in sections.items()
        )
        if "fastcgi" in text:
            start_php(site, site.scratch / "php.sock")
        text = text.replace("WWW", f"{site.folder}/www").replace("PHP", "scratch/php.sock")
        worker = site.configure(LIMIT + text, app="").serve()

        def ask(script, url="/", **params):
            filename = script and f"{site.folder}/{script}"
            answer = worker.ask(url, **{"SCRIPT_FILENAME": filename, **params})
            return answer.env.get("APP", answer.status)

        return ask

    return configure


def test_a_program_is_run_only_if_the_server_names_it(site, apps):
    ask = apps(_="cgi = srv/tool.cgi")
    (site.cgi_bin / "link").symlink_to(site.folder / "srv/tool.cgi")
    assert [ask("srv/tool.cgi"), ask("cgi-bin/link"), ask(None)] == ["_"] * 3
    assert [ask("srv/other.cgi"), ask("cgi-bin/x"), ask("srv/tool.cgi/")] == [403, 403, 404]
    assert ask(None, "/x/repo", DOCUMENT_ROOT=site.cgi_bin) == 403
    assert ask(None, SCRIPT_FILENAME="") == 403


def test_the_closest_app_covers_a_script(apps):
    ask = apps(all="cgi = .", folder="cgi = srv", tool="cgi = srv/tool.cgi")
    assert [ask("srv/tool.cgi"), ask("srv/other.cgi"), ask("cgi-bin/show.cgi")] == [
        "tool",
        "folder",
        "all",
    ]


def test_the_server_can_name_the_app(apps):
    ask = apps(tool="cgi = srv/tool.cgi", folder="cgi = cgi-bin")
    assert ask("www/missing", FCGILIMIT_APP="Tool") == "tool"
    assert ask("cgi-bin/show.cgi", FCGILIMIT_APP="folder") == "folder"
    assert ask("srv/tool.cgi", FCGILIMIT_APP="folder") == 403
    assert ask("srv/tool.cgi", FCGILIMIT_APP="typo") == 500
    assert ask("www/missing", HTTP_FCGILIMIT_APP="tool") == 403
    assert ask(None) == 404


def test_no_url_and_no_doubt_leads_to_another_app(apps):
    ask = apps(
        php="match = /**/*.php\nfastcgi = PHP", odd="match = ?odd\ncgi = srv", rest="cgi = srv"
    )
    assert ask("srv/tool.cgi", "/tool/tree/index.php") == "rest"
    assert ask("srv/tool.cgi", "/?odd") == "odd"
    assert ask("srv/tool.cgi", body=b"x" * 70_000, CONTENT_TYPE=FORM) == "rest"
    assert ask("www/a/page.php", "/page.php") == "php"
    assert ask("www/a/notes.txt", "/notes.txt/x.php") == 403


def test_php_is_not_given_what_lies_among_the_cgi_programs(apps):
    ask = apps(php="fastcgi = PHP", rest="cgi = cgi-bin")
    assert [ask("www/a/page.php"), ask("cgi-bin/show.php")] == ["php", 403]
    assert ask("cgi-bin/show.php", FCGILIMIT_APP="php") == "php"


def test_of_two_pools_the_server_must_choose_one(site, apps):
    ask = apps(a="fastcgi = PHP\nscripts = WWW/a", b="fastcgi = PHP\nmatch = b.test/")
    assert ask("www/a/page.php", HTTP_HOST="b.test") == "a"
    assert ask("www/b/page.php", HTTP_HOST="b.test") == 403
    assert ask("www/b/page.php", HTTP_HOST="b.test", FCGILIMIT_APP="b") == "b"
    assert ask("www/b/page.php", FCGILIMIT_APP="a") == 403
    both = [site.folder / "www/a/page.php", site.folder / "www/b/page.php"]
    assert ask(None, SCRIPT_FILENAME=both) == 403
    assert "only where the web server sets FCGILIMIT_APP to b" in site.run("check").stdout


def test_a_php_location_pointed_here_by_mistake_executes_no_upload(site, apps):
    ask = apps(_="cgi = cgi-bin")
    (site.cgi_bin / "out").symlink_to(site.folder / "www/a")
    site.write("cgi-bin/a/upload.php", "#!/bin/sh\necho", 0o755)
    assert ask("www/a/upload.php") == ask("cgi-bin/../www/a/upload.php") == 403
    assert ask(None, "/upload.php/x", DOCUMENT_ROOT=site.folder / "www/a") == 403
    assert ask("cgi-bin/out/../a/upload.php") == 403
    assert not (site.scratch / "executed").exists()
