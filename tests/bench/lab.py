"""What every benchmark needs: a folder, processes that end with it, and rounds."""

import argparse
import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
PROGRAMS = ["fcgilimit", "fcgilimit.cgi", "tests/bench/decide", "tests/bench/responder",
            "tests/bench/tiny.cgi"]
START_PATIENCE = 10
RUN_PATIENCE = 600


class Failure(Exception):
    """A benchmark cannot run, or did not measure what it meant to."""


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("it must be above 0")
        return kind(text)

    return number


def exit_on_signals():
    """So that the servers are stopped, and the folder is removed."""
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))


def find_program(*names):
    folders = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])
    for name in names:
        if path := shutil.which(name, path=folders):
            return path
    raise Failure(f"{names[0]} is not installed")


def run(*words, patience=RUN_PATIENCE):
    """Runs a command that must succeed, and returns its output."""
    words = [str(word) for word in words]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=patience)
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)} exited {done.returncode}: {done.stderr or done.stdout}")
    return done.stdout


def timed(action, *arguments):
    """How many milliseconds a call takes."""
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def process_status(pid, field):
    """A number from /proc/PID/status, or 0 once the process has ended."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(field + ":"):
            return int(line.split()[1])
    return 0


def megabytes(pid, field):
    return process_status(pid, field) * 1024 / 1e6


def accepts(address):
    """Whether anything listens on a loopback port, or on a socket path."""
    is_port = isinstance(address, int)
    with socket.socket(socket.AF_INET if is_port else socket.AF_UNIX) as probe:
        return probe.connect_ex(("127.0.0.1", address) if is_port else str(address)) == 0


def end_group(process):
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(START_PATIENCE)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def server_identity():
    """Under root, servers run as nobody from the start, so none needs settings of its own."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def make_folder(parent, prefix):
    folder = Path(tempfile.mkdtemp(prefix=prefix + "-", dir=parent))
    if identity := server_identity():
        os.chown(folder, identity["user"], identity["group"])
    return folder


@contextlib.contextmanager
def workspace(options, programs=PROGRAMS):
    """The run's folder. It has copies of the programs, which a rebuild cannot disturb."""
    folder = make_folder(options.folder.resolve(), "fcgilimit-bench")
    try:
        for program in programs:
            os.chmod(shutil.copy(options.build / program, folder), 0o755)
        yield folder
    finally:
        shutil.rmtree(folder)


class Lab(contextlib.ExitStack):
    """One benchmark's files and servers."""

    def __init__(self, options, common):
        super().__init__()
        self.options = options
        self.common = common
        self.folder = make_folder(common, "lab")
        self.callback(shutil.rmtree, self.folder)
        (self.folder / "site").mkdir()
        for name in "tiny.cgi", "ours":
            shutil.copy(self.program("tiny.cgi"), self.folder / "site" / name)

    def program(self, name):
        return self.common / name

    def new_folder(self, prefix):
        return make_folder(self.folder, prefix)

    def config(self, limits, app=None, store="", folder=None):
        """Writes a config, by default with a new store of its own."""
        path = (folder or self.new_folder("store")) / "fcgilimit.ini"
        path.write_text("[server]\ntrusted_proxies = 127.0.0.1\n"
                        f"[store]\npath = state.db\nmax_clients = 10000000\n{store}\n"
                        f"[app]\n{app or 'cgi = ' + str(self.folder / 'site/ours')}\n{limits}\n")
        return path

    def start(self, words, address, stdin=subprocess.DEVNULL):
        """Starts a server, and waits until it listens."""
        log = self.new_folder("log") / "output.log"
        with log.open("w") as output:
            process = subprocess.Popen([str(word) for word in words], stdin=stdin, stdout=output,
                                       stderr=output, cwd=self.folder, start_new_session=True,
                                       **server_identity())
        self.callback(end_group, process)
        deadline = time.monotonic() + START_PATIENCE
        while not accepts(address):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{words[0]} did not start: {log.read_text()}")
            time.sleep(0.01)
        return process

    def logs(self):
        """The end of what each server said."""
        return "".join(f"\n  {line}" for log in sorted(self.folder.glob("*/*.log"))
                       for line in log.read_text(errors="replace").splitlines()[-3:])

    def rounds(self, *contenders):
        """Calls each in turn in every round, in alternating order; a list of results for each."""
        results = [[] for _ in contenders]
        turns = list(zip(contenders, results))
        for _ in range(self.options.rounds):
            for contender, own in turns:
                own.append(contender())
            turns.reverse()
        return results


def limit(rate, algorithm="sliding-log"):
    return f"[limit bench]\nrate = {rate}\nalgorithm = {algorithm}\n"


def many_limits(rate, count, patterns_each=5):
    return "".join(f"[limit s{section}]\nrate = {rate}\n"
                   + "".join(f"match = /app/s{section}/p{page}\n" for page in range(patterns_each))
                   for section in range(count))
