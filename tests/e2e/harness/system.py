"""Processes, ports and waiting."""
import os
import pathlib
import pwd
import shutil
import socket
import time

import pytest

SOURCE = pathlib.Path(__file__).resolve().parents[3]
BUILD = pathlib.Path(os.environ.get("FCGILIMIT_BUILD", SOURCE / "build")).resolve()
SANITIZED = bool(os.environ.get("FCGILIMIT_SANITIZED"))
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"

# Root can write anywhere, so under root everything runs as the web servers' user.
_USER = pwd.getpwnam("www-data") if os.geteuid() == 0 else None
UNPRIVILEGED = {"user": _USER.pw_uid, "group": _USER.pw_gid, "extra_groups": []} if _USER else {}


def give_away(path):
    if _USER:
        os.chown(path, _USER.pw_uid, _USER.pw_gid, follow_symlinks=False)
    return path


def need(pattern):
    """The path of a program or a file. Without it the test is skipped, or in CI, fails."""
    if pattern.startswith("/"):
        found = next(pathlib.Path("/").glob(pattern[1:]), None)
    else:
        found = shutil.which(pattern, path=PATH)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{pattern} is not installed")
    return str(found)


def until(condition, patience=15):
    """The first true result of the condition."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not true within {patience} s"
        time.sleep(0.01)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def connect(address):
    """To a socket's path, or to a loopback port."""
    is_port = isinstance(address, int)
    connection = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
    try:
        connection.connect(("127.0.0.1", address) if is_port else str(address))
    except OSError:
        connection.close()
        raise
    connection.settimeout(30)
    return connection


def is_listening(address):
    try:
        connect(address).close()
    except OSError:
        return False
    return True


def status_of(pid):
    """The fields of /proc/PID/status; none if the process is gone."""
    try:
        lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    return not status_of(pid).get("State", "Z").startswith("Z")


def kilobytes(pid, field):
    return int(status_of(pid)[field].split()[0])


def descendants(pid):
    parents = {
        int(entry): status_of(entry).get("PPid") for entry in os.listdir("/proc") if entry.isdigit()
    }
    found = [pid]
    for parent in found:
        found += [child for child, its in parents.items() if its == str(parent)]
    return found[1:]


def shifted_clock(site, shift):
    """An environment in which the wall clock alone is off by `shift`, which can be set again."""
    site.write("shift.new", shift + "\n").rename(site.folder / "shift")
    return {
        "LD_PRELOAD": need("/usr/lib/*/faketime/libfaketimeMT.so.1"),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_TIMESTAMP_FILE": str(site.folder / "shift"),
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
