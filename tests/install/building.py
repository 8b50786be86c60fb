"""Builds away from the checkout, as a user would."""
import os
import subprocess

from harness.system import PATH

# Nothing of the make that runs the tests must reach the ones that they run.
ENV = {"PATH": PATH, "LC_ALL": "C.UTF-8"}
JOBS = f"-j{os.cpu_count()}"


def run(*command, cwd=None, **env):
    """The output of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**ENV, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def unpack(tarball, folder):
    run("tar", "-xzf", tarball, "--strip-components=1", "-C", folder)
    return folder


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}
