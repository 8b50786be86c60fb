"""The command line, and `check`."""
import re

import pytest

from harness.system import until


def test_help_version_and_usage(site):
    assert re.fullmatch(r"fcgilimit \d+\.\d+\.\d+\n", site.run("--version").stdout)
    assert "replay [--each]" in site.run("--help").stdout
    for arguments in [
        [],
        ["frobnicate"],
        ["--frobnicate"],
        ["check", "--json"],
        ["show"],
        ["serve"],
    ]:
        assert site.run(*arguments, status=64, input="").stderr


def test_check_says_what_a_config_means_and_creates_nothing(site):
    site.configure(
        """
        [limit api]
        match = /api
        rate = 1000/min
        rate.paid = 10,000 per minute
        cost = 5 /api/search
        [limit login]
        per = param:user
        rate = 5/15min
        """
    )
    said = site.run("check").stdout
    for phrase in [
        "limit api: 1,000 requests per minute, for each client",
        "/api/search costs 5",
        "plan paid: 10,000 requests per minute",
        "nobody is in plan paid",
        "at most 50 requests per 15 minutes from one address",
    ]:
        assert phrase in said
    assert not list(site.state.iterdir())
    site.run("key", "add", "shop", "--plan", "paid")
    assert "nobody" not in site.run("check").stdout


@pytest.mark.parametrize("command", [["check"], ["serve", "--listen", "127.0.0.1:1"], ["status"]])
def test_every_fault_is_reported_with_its_line(site, command):
    site.write(
        "bad.ini",
        """
        [limit a]
        rate = fast
        algoritm = token-bucket
        [limit a]
        rate = 1/s
        [server]
        [limit b]
        rate = 1/s
        rate = 2/s
        what
        """,
    )
    done = site.run("-c", "bad.ini", *command, status=78, cwd=site.folder)
    assert [line.split(": ")[0] for line in done.stderr.splitlines()] == [
        f"bad.ini:{line}" for line in (2, 3, 4, 6, 9, 10)
    ]


@pytest.mark.parametrize(
    "text, message",
    [
        ("[app]\ncgi = /no/such.cgi", ":2: cgi = /no/such.cgi: No such file"),
        ("[app]\ncgi = cgi-bin/page.php", ":2: cgi = "),
        ("[app]\ncgi = cgi-bin\n[store]\npath = state", ":4: path = "),
        ("", ":1: there is no [app] and no [limit]"),
    ],
)
def test_check_looks_at_the_app_and_the_store(site, text, message):
    site.write("fcgilimit.ini", text)
    assert message in site.run("check", status=78).stderr


def test_files_in_the_folder_add_up(site, serve):
    site.write("fcgilimit.d/b.ini", "[limit b]\nrate = 2/hour\n[plan near]\naddresses = @near.txt")
    site.write("fcgilimit.d/near.txt", "192.0.2.0/24")
    site.write("fcgilimit.d/.b.ini.swp", "an editor's")
    worker = serve("[limit a]\nrate = 9/hour")
    said = site.run("check").stdout
    assert (
        "fcgilimit.d/b.ini\n" in said and "near.txt is not read" not in said and "swp" not in said
    )
    assert worker.statuses(3) == [200, 200, 429]

    site.write("fcgilimit.d/c.conf", "[limit c]\nrate = 0")
    assert "c.conf is not read" in site.run("check").stdout
    (site.folder / "fcgilimit.d/c.conf").rename(site.folder / "fcgilimit.d/c.ini")
    until(lambda: worker.ask().status == 403)


def test_two_sections_of_one_name_are_an_error_that_names_both_files(site, serve):
    site.write("fcgilimit.d/a.ini", "[limit b]\nrate = 1/hour")
    serve("[limit a]\nrate = 9/hour").ask(ip="192.0.2.2")
    site.write("fcgilimit.d/b.ini", "# Copied.\n[Limit A]\nrate = 1/s\n[store]\ntimeout = 2s")
    errors = site.run("check", status=78).stderr.splitlines()
    assert re.match(r".*/fcgilimit\.d/b\.ini:2: .* already, at .*/fcgilimit\.ini:6", errors[0])
    assert re.match(r".*/fcgilimit\.d/b\.ini:4: .* already, at .*/fcgilimit\.ini:1", errors[1])
    # The last good copy has the folder's files too.
    assert [site.plain().status for _ in range(2)] == [200, 429]


def test_a_config_that_cannot_be_read(site):
    assert "No such file" in site.run("check", status=78).stderr
    assert "Is a directory" in site.run("-c", site.state, "check", status=78).stderr


def test_instead_of_holds_when_replay_leaves_out_another_limit(site):
    site.configure(
        "[limit slots]\nconcurrent = 2\n[limit a]\nrate = 1/hour\n"
        "[limit b]\nmatch = /b\ninstead_of = a\nrate = 9/hour"
    )
    line = '192.0.2.1 - - [02/Jan/2027:15:00:00 +0000] "GET /{} HTTP/1.1" 200 5\n'
    found = site.json("replay", site.write("a.log", "".join(map(line.format, "aabb"))))["limits"]
    assert [(limit["allowed"], limit["refused"]) for limit in found] == [(1, 1), (2, 0)]
