"""Running CGI programs, well-behaved or not."""
import concurrent.futures
import random
import socket
import subprocess

import pytest

from harness import fastcgi
from harness.site import query
from harness.system import connect, descendants, is_running, until

LIMIT = "[limit a]\nrate = 1000/min\nconcurrent = 2"


@pytest.fixture
def worker(site, serve):
    """A worker that must be left with no child, no slot and no more descriptors than it had."""
    worker = serve(LIMIT, app="cgi = cgi-bin\ntimeout = 1s\nmax_time = 2s\nenv = COLOUR=dark green")

    def descriptors():
        # The set that watches background jobs' errors stays, once it has been needed.
        links = subprocess.getoutput(f"ls -l /proc/{worker.process.pid}/fd").splitlines()
        return sum("eventpoll" not in link for link in links)

    worker.ask()
    before = descriptors()
    yield worker
    until(lambda: not descendants(worker.process.pid) and descriptors() <= before)
    until(lambda: site.totals("a")["running"] == 0)


def test_the_environment(site, worker):
    env = worker.ask(
        "/?do=env",
        HTTP_PROXY="x",
        HTTP_COOKIE=["a=1", "b=2"],
        COLOUR="red",
        REMOTE_USER=["unchecked", ""],
        REDIRECT_FCGILIMIT_AUTHORIZATION="Bearer secret",
    ).env
    assert (env["CWD"], env["ARGS"], env["COLOUR"]) == (str(site.cgi_bin), "0", "dark green")
    assert (env["HTTP_COOKIE"], env["REMOTE_USER"], env["HOME"]) == ("a=1", "", str(site.scratch))
    assert (env["RATELIMIT_PLAN"], env["RATELIMIT_CLIENT"]) == ("anonymous", "192.0.2.1")
    assert "/usr/bin" in env["PATH"]
    assert not {"HTTP_PROXY", "FCGI_ROLE"} & set(env) and "FCGILIMIT" not in str(env)
    assert "HOME" not in worker.ask("/?do=env", SERVER_SOFTWARE="Apache").env


def test_fcgiwraps_param_for_the_working_folder(site, worker):
    for wanted, folder in [(site.logs, site.logs), ("-", site.folder)]:
        assert worker.ask(script="show.cgi", FCGI_CHDIR=wanted).env["(folder)"] == str(folder)


def test_nothing_is_inherited(worker):
    _, blocked, _, ignored, *descriptors = worker.ask(script="inherited.cgi").text.split()
    # The C library keeps the two signals after these for itself.
    assert int(blocked, 16) == int(ignored, 16) & 0x7FFFFFFF == 0
    assert descriptors == ["0", "1", "2", "3"]  # the last is the listing's own


@pytest.mark.parametrize("length", ["given", None, ""])
def test_a_body_and_its_answer_pass_each_other(site, serve, length):
    worker, body = serve(LIMIT), random.Random(1).randbytes(5_000_000)
    params = site.params("/?do=echo", body=body)
    if length != "given":
        params["CONTENT_LENGTH"] = length
    with connect(worker.socket) as connection, concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(connection.sendall, fastcgi.opening(params) + fastcgi.whole_body(body))
        assert fastcgi.read_answer(connection).body == body


@pytest.mark.parametrize(
    "script, status, reason",
    [
        ("../fcgilimit", 403, "no [app] in the config covers it"),
        ("../cgi-bin-old/run.cgi", 403, "no [app] in the config covers it"),
        ("page.php", 403, "not an executable file"),
        (".", 403, "not an executable file"),
        ("probe.cgi/", 404, "Not a directory"),
        ("missing.cgi", 404, "No such file"),
        ("dos.cgi", 502, "CRLF"),
        ("silent.cgi", 502, "exited with status 3"),
    ],
)
def test_a_script_that_cannot_answer(site, worker, script, status, reason):
    site.write("cgi-bin/dos.cgi", "#!/bin/sh\r\necho\r\n", 0o755)
    site.write("cgi-bin/silent.cgi", "#!/bin/sh\nexit 3\n", 0o755)
    answer = worker.ask(script=script)
    assert answer.status == status and reason in answer.log
    assert str(site.folder) not in answer.text and answer.remaining == 998


def test_symlinks_in_and_to_the_folder_are_followed(site, worker):
    (site.cgi_bin / "link.cgi").symlink_to(
        site.write("far.cgi", "#!/bin/sh\necho\necho far", 0o755)
    )
    (site.folder / "alias").symlink_to(site.cgi_bin)
    assert worker.ask(script="link.cgi").text == "far\n"
    assert worker.ask(script="../alias/probe.cgi").text == "hello\n"


@pytest.mark.parametrize(
    "fields, reason",
    [
        ({"do": "raw", "text": "<html>\n\n"}, "not a header"),
        ({"do": "raw", "text": "Status: fine\n\n"}, "not a number"),
        ({"do": "headers"}, "longer than 64 KiB"),
        ({"do": "crash"}, "signal 11"),
    ],
)
def test_a_broken_answer_is_a_502(worker, fields, reason):
    answer = worker.ask(query(**fields))
    assert answer.status == 502 and reason in answer.log


def test_a_timeout_ends_the_whole_process_group(site, worker):
    answer = worker.ask("/?do=hang")
    assert answer.status == 504 and "silent" in answer.log
    assert [name for _, name in site.runs()[-2:]] == ["-", "child"]
    until(lambda: not any(is_running(pid) for pid, _ in site.runs()))


@pytest.mark.parametrize(
    "url, reason", [("/?do=chatter", "max_time"), ("/?do=crash&late=1", "signal")]
)
def test_half_an_answer_is_not_ended_as_a_whole_one(worker, url, reason):
    answer = worker.ask(url)
    assert answer.body and not answer.ended and reason in answer.log


def test_a_flood_of_errors_is_cut(worker):
    answer = worker.ask("/?do=flood")
    assert answer.text == "done" and 60_000 < len(answer.log) < 70_000


def test_an_app_need_not_read_its_input(worker):
    assert worker.ask(body=b"x" * 1_000_000).text == "hello\n"


def test_a_background_job_neither_holds_the_answer_nor_is_killed(site, worker):
    assert worker.ask("/?do=daemon", body=b"x" * 200_000).text == "done"
    site.open_gate("release")
    until((site.scratch / "survived").exists)


def test_a_client_that_leaves_ends_its_app(site, worker):
    with connect(worker.socket) as connection:
        connection.sendall(fastcgi.opening(site.params("/?do=chatter")) + fastcgi.whole_body(b""))
        assert connection.recv(1)
    until(lambda: not is_running(site.runs()[-1][0]))
    assert "max_time" not in site.log


def test_a_script_that_has_written_all_still_saves_when_its_client_has_left(site, worker):
    site.write(
        "cgi-bin/book.cgi", "#!/bin/sh\necho\necho Thanks\nsleep 0.3\ntouch $HOME/entry", 0o755
    )
    with connect(worker.socket) as connection:
        connection.sendall(
            fastcgi.opening(site.params(script="book.cgi")) + fastcgi.whole_body(b"")
        )
    until((site.scratch / "entry").exists)


def test_work_after_the_output_is_closed_is_bound_by_max_time_alone(site, worker):
    site.write(
        "cgi-bin/late.cgi",
        "#!/bin/sh\necho\necho done\nexec >&-\n"
        "sleep 1.3\ntouch $HOME/late\nsleep 9\ntouch $HOME/never",
        0o755,
    )
    answer = worker.ask(script="late.cgi")
    assert (answer.text, answer.ended, (site.scratch / "late").exists()) == ("done\n", True, False)
    until(lambda: "had answered in full before 504" in site.log)
    assert (site.scratch / "late").exists() and not (site.scratch / "never").exists()


def test_a_crash_after_all_that_was_promised_spoils_nothing(site, worker):
    site.write(
        "cgi-bin/all.cgi", "#!/bin/sh\nprintf 'Content-Length: 3\\n\\nall'\nkill -SEGV $$", 0o755
    )
    answer = worker.ask(script="all.cgi")
    assert (answer.text, answer.ended) == ("all", True)


@pytest.mark.parametrize("length", [1000, None])
def test_an_app_never_takes_half_a_body_for_a_whole_one(site, worker, length):
    with connect(worker.socket) as connection:
        connection.sendall(
            fastcgi.opening(site.params("/?do=save", CONTENT_LENGTH=length))
            + fastcgi.records(fastcgi.STDIN, b"half")
        )
        connection.shutdown(socket.SHUT_WR)
        assert fastcgi.read_answer(connection).status == 400
    assert len(site.runs()) == 1
