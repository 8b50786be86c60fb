"""
The run has namespaces of its own. Its only network is loopback, so no look-up can reach a real
resolver, and it can lay its own files over Debian's without changing them.
"""

import os
import socket
import sys

from lab import Failure, find_program, run

MARK = "FCGILIMIT_BENCH_OUTER_MOUNTS"


def enter():
    """Starts this program again in them, unless it is there already."""
    mounts = os.readlink("/proc/self/ns/mnt")
    if os.environ.get(MARK, mounts) == mounts:
        as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        os.execve(find_program("unshare"),
                  ["unshare", *as_user, "--net", "--mount", "--ipc", sys.executable,
                   *sys.orig_argv[1:]], {**os.environ, MARK: mounts})
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))]:
        raise Failure("the run has no network of its own")
    run(find_program("ip"), "link", "set", "lo", "up")


def cover(target, ours):
    run(find_program("mount"), "--no-mtab", "--bind", ours, target)
