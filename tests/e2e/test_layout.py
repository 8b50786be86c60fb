"""The check of `make lint` that includes point one way."""
import subprocess

import pytest

from harness.system import SOURCE, need


@pytest.mark.parametrize(
    "file, header, complaint",
    [
        ("cli/a.c", '"util/text.h"', None),
        ("store/sqlite/a.c", '"store/store.h"', None),
        ("util/a.c", "<sys/stat.h>", None),
        ("a.c", '"cli/command.h"', None),
        ("client/a.c", '"limiter/limiter.h"', "limiter comes before client in Makefile.am"),
        ("store/sqlite/a.h", "<worker/pool.h>", "worker comes before store in Makefile.am"),
        ("util/a.c", '"../cli/command.h"', "name a header by its path under src/"),
        ("stray/a.c", '"util/text.h"', "Makefile.am does not list stray"),
    ],
)
def test_an_include_that_points_up_is_named(tmp_path, file, header, complaint):
    path = tmp_path / "src" / file
    path.parent.mkdir(parents=True)
    path.write_text(f"/* A file. */\n#include {header}\n")
    check = [need("awk"), "-f", SOURCE / "build-aux/includes.awk", SOURCE / "Makefile.am"]
    done = subprocess.run([*check, f"src/{file}"], cwd=tmp_path, capture_output=True, text=True)
    expected = (1, f"src/{file}:2: #include {header}: {complaint}\n") if complaint else (0, "")
    assert (done.returncode, done.stdout) == expected
