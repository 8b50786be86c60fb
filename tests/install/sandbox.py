"""This machine as it is, but with no change kept, no other process and no network but loopback."""
import email
import os
import subprocess

import pytest

from harness.fastcgi import Answer
from harness.system import need, until

# Without /run/systemd, a package's scripts cannot reach the machine's own services.
SETUP = """
mount -t tmpfs layers "$1"
for folder in etc usr var lib; do
    [ ! -L /$folder ] || continue
    mkdir "$1/$folder" "$1/$folder.work"
    mount -t overlay -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/$folder.work" \
        fcgilimit-sandbox /$folder
done
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs shm /dev/shm
mkdir -m 1777 /run/lock
ip link set lo up
echo ready
read -r _
"""
# Scripts here remove packages and folders, so none may start where that would be for real.
GUARD = """
for folder in /etc /usr /var; do
    [ "$(findmnt -n -o SOURCE -T $folder | tail -n 1)" = fcgilimit-sandbox ] || exit 99
done
"""
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8"}
AS_WEB_USER = "setpriv --reuid www-data --regid www-data --clear-groups"


class Sandbox:
    def __init__(self, folder):
        if os.geteuid() != 0:
            pytest.skip("installing the package in a private namespace needs root")
        for program in ("unshare", "nsenter", "findmnt", "ip", "curl"):
            need(program)
        self.log = folder / "sandbox.log"
        self.started = []
        (folder / "layers").mkdir()
        self.holder = subprocess.Popen(
            "unshare --mount --net --ipc --pid --kill-child --mount-proc sh -ec".split()
            + [SETUP, "sh", str(folder / "layers")],
            env=ENV,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        if self.holder.stdout.readline() != "ready\n":
            pytest.skip(f"no private namespace with overlays here: {self.holder.communicate()[1]}")

    def _inside(self, script):
        spaces = f"/proc/{self.holder.pid}/ns"
        return [
            "nsenter",
            f"--mount={spaces}/mnt",
            f"--net={spaces}/net",
            f"--ipc={spaces}/ipc",
            f"--pid={spaces}/pid_for_children",
            # Entering a mount namespace would otherwise leave a chroot, and its overlays.
            f"--root=/proc/{self.holder.pid}/root",
            f"--wd=/proc/{self.holder.pid}/root",
            *("sh", "-ec", GUARD + script),
        ]

    def _run(self, script, text=""):
        return subprocess.run(
            self._inside(script), env=ENV, input=text, capture_output=True, text=True, timeout=120
        )

    def run(self, script, text=""):
        """The output of a shell script that must succeed. It runs as root and reads the text."""
        done = self._run(script, text)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def holds(self, script):
        return self._run(script).returncode == 0

    def write(self, path, text, mode=644):
        self.run(f"mkdir -p $(dirname {path}); cat >{path}; chmod {mode} {path}", text)

    def start(self, script, ready):
        """Runs a script in the background, and waits for a second one to succeed."""
        with open(self.log, "a") as log:
            process = subprocess.Popen(
                self._inside(script),
                env=ENV,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(process)
        until(lambda: self.holds(ready) or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()
        return process

    def get(self, path, options=""):
        output = self.run(f"curl -sS --include --max-time 30 {options} 'http://127.0.0.1{path}'")
        status, _, rest = output.partition("\n")
        message = email.message_from_string(rest)
        return Answer(int(status.split()[1]), message, message.get_payload().encode())

    def close(self):
        """The kernel ends every process in the namespace when its first one exits."""
        self.holder.communicate(timeout=30)
        for process in self.started:
            process.wait(30)
        if self.log.exists():
            print(self.log.read_text())
