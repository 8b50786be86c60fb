"""A folder with a config, a store and apps, and the processes that run on it."""
import concurrent.futures
import contextlib
import json
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile
import textwrap
import urllib.parse

from . import fastcgi
from .system import (
    BUILD,
    PATH,
    SOURCE,
    UNPRIVILEGED,
    descendants,
    give_away,
    is_listening,
    is_running,
    need,
    until,
)

FORM = "application/x-www-form-urlencoded"


def in_parallel(task, count, threads=50):
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(task, range(count)))


def statuses(answers):
    return [answer.status for answer in answers]


def address(number):
    """Each is in a network of its own. They are only ever values of params."""
    return f"2001:db8:{number:x}::1"


def with_free_memory(site, megabytes):
    """What to serve `through`, to show the worker a machine of 500 MB. It leaves a tenth alone."""
    site.write("meminfo", f"MemTotal: 500000 kB\nMemAvailable: {megabytes}000 kB\n")
    script = 'mount --bind meminfo /proc/meminfo; exec "$@"'
    return [need("unshare"), "-rm", "sh", "-c", script, "sh"]


def query(**fields):
    return "/?" + urllib.parse.urlencode(fields)


class Worker:
    def __init__(self, site, process, socket):
        self.site, self.process, self.socket = site, process, socket

    def ask(self, url="/", ip="192.0.2.1", body=b"", **params):
        answer = fastcgi.ask(self.socket, self.site.params(url, ip, body, **params), body)
        self.site.request_logs.append(answer.log)
        return answer

    def ask_later(self, *arguments, **params):
        return self.site.background.submit(self.ask, *arguments, **params)

    def statuses(self, count, *arguments, **params):
        return [self.ask(*arguments, **params).status for _ in range(count)]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)


class Site:
    def __init__(self):
        self.folder = give_away(pathlib.Path(tempfile.mkdtemp(prefix="fl-")).resolve())
        self.folder.chmod(0o755)
        self.config, self.cgi_bin = self.folder / "fcgilimit.ini", self.folder / "cgi-bin"
        self.state, self.scratch, self.logs = (
            self.make_folder(name) for name in ("state", "scratch", "logs")
        )
        self.database = self.state / "state.db"
        shutil.copytree(SOURCE / "tests/e2e/apps", self.cgi_bin)
        self.cgi_bin.chmod(0o755)
        # The build may be where only its owner can reach it.
        self.program = shutil.copy(BUILD / "fcgilimit", self.folder)
        self.plain_program = shutil.copy(BUILD / "fcgilimit.cgi", self.make_folder("libexec"))
        self.env = {"PATH": PATH, "FCGILIMIT_CONFIG": str(self.config), "HOME": str(self.scratch)}
        self.processes, self.request_logs = [], []
        self.background = concurrent.futures.ThreadPoolExecutor(100)

    def make_folder(self, name):
        (self.folder / name).mkdir()
        return give_away(self.folder / name)

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def configure(self, text, app="cgi = cgi-bin", store=""):
        sections = f"[store]\npath = state/state.db\n{store}\n" + (f"[app]\n{app}\n" if app else "")
        self.write(self.config.name, sections + textwrap.dedent(text) + "\n")
        return self

    def params(self, url="/", ip="192.0.2.1", body=b"", script="probe.cgi", **params):
        path, _, fields = url.partition("?")
        usual = {
            "REQUEST_METHOD": "POST" if body else "GET",
            "REQUEST_URI": url,
            "REMOTE_ADDR": ip,
            "SCRIPT_NAME": urllib.parse.unquote(path),
            "QUERY_STRING": fields,
            "SCRIPT_FILENAME": f"{self.cgi_bin}/{script}",
        }
        if body:
            usual.update(CONTENT_LENGTH=len(body), CONTENT_TYPE=FORM)
        return {**usual, **params}

    def run(self, *arguments, status=0, **options):
        """Runs a command, and checks its exit status unless that is None."""
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            capture_output=True,
            text=True,
            **{"env": self.env, "timeout": 60, **UNPRIVILEGED, **options},
        )
        self.request_logs.append(done.stderr)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def totals(self, limit):
        return next(entry for entry in self.json("status")["limits"] if entry["name"] == limit)

    def plain(self, url="/", ip="192.0.2.1", body=b"", arguments=(), **params):
        """One request to fcgilimit.cgi."""
        env = {name: str(value) for name, value in self.params(url, ip, body, **params).items()}
        done = subprocess.run(
            [self.plain_program, *arguments],
            input=body,
            capture_output=True,
            env={**self.env, **env},
            timeout=30,
            **UNPRIVILEGED,
        )
        self.request_logs.append(done.stderr.decode())
        return fastcgi.parse_cgi(done.stdout, log=done.stderr.decode())

    def start(self, *command, env=None, ready=None, **options):
        with open(self.logs / "processes.log", "ab") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                env={**self.env, **(env or {})},
                cwd=self.folder,
                **{
                    "stdin": subprocess.DEVNULL,
                    "stdout": log,
                    "stderr": log,
                    **UNPRIVILEGED,
                    "start_new_session": True,
                    **options,
                },
            )
        self.processes.append(process)
        if ready:
            until(lambda: is_listening(ready) or process.poll() is not None)
            assert process.poll() is None, self.log
        return process

    def serve(self, socket=None, through=(), wait=True, **options):
        socket = socket or self.scratch / f"worker{len(self.processes)}.sock"
        listen = f"127.0.0.1:{socket}" if isinstance(socket, int) else socket
        process = self.start(
            *through, self.program, "serve", "--listen", listen, ready=wait and socket, **options
        )
        return Worker(self, process, socket)

    @contextlib.contextmanager
    def sqlite_shell(self, statements):
        """The sqlite3 program, holding whatever locks the statements take."""
        shell = self.start(
            need("sqlite3"),
            "-bail",
            self.database,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        print(f".timeout 9000\n{statements};\nSELECT 'held';", file=shell.stdin, flush=True)
        assert "held\n" in iter(shell.stdout.readline, "")
        yield
        shell.communicate()

    @property
    def log(self):
        files = [
            path.read_text(errors="replace")
            for path in self.logs.iterdir()
            if "access" not in path.name
        ]
        return "".join(files + self.request_logs)

    def runs(self):
        """The process id and the "name" field of each run of the probe, in order."""
        path = self.scratch / "runs"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def spare_files(self):
        """What stands in for the shared file. Each says near its start which store is failing."""
        found = []
        for path in pathlib.Path("/dev/shm").glob("fcgilimit-*"):
            with contextlib.suppress(OSError), path.open("rb") as file:
                found += [path] * (bytes(self.folder) in file.read(65536))
        return found

    def open_gate(self, name):
        (self.scratch / name).touch()

    def stop_all(self):
        for process in reversed(self.processes):
            if process.poll() is None:
                family = descendants(process.pid)
                process.send_signal(signal.SIGCONT)
                process.terminate()
                try:
                    process.wait(20)
                finally:
                    process.kill()
                until(lambda: not any(map(is_running, family)))

    def close(self):
        for gate in ("gate", "more", "release"):
            self.open_gate(gate)
        try:
            self.stop_all()
            self.background.shutdown()
            print(self.log[-6000:])
            # LeakSanitizer warns that it may hang if lighttpd signals a CGI program as it exits.
            fault = re.search(r"Sanitizer(?! may hang)|runtime error|Assertion", self.log)
            assert not fault, self.log
        finally:
            if self.state.exists():
                self.state.chmod(0o755)
            for path in self.spare_files():
                path.unlink()
            shutil.rmtree(self.folder, ignore_errors=True)
