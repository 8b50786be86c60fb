"""A store of each format version opens whole. The files in stores/ are never to be changed."""
import shutil

import pytest

from harness.system import SOURCE, give_away


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_store_opens_whole(site, version):
    fixture = SOURCE / "tests/e2e/stores" / version
    for name in "state.db", "state-keys.db":
        give_away(shutil.copyfile(fixture / name, site.state / name))
    site.configure((fixture / "fcgilimit.ini").read_text(), store="on_error = deny")
    draft = site.write("draft.ini", site.config.read_text())
    site.run("-c", draft, "explain", "GET", "/log")
    worker = site.serve()

    assert [worker.ask(path).remaining for path in ("/log", "/fixed", "/counter", "/token")] == [
        59,
        96,
        95,
        94,
    ]
    assert worker.ask("/leaky").status == 429
    assert worker.ask("/token", HTTP_X_API_KEY="fixture-secret").remaining == 992
    assert worker.ask(ip="203.0.113.5").status == 403
    assert (
        worker.ask("/login?user=bo", ip="192.0.2.66")
        .json["type"]
        .endswith("#abnormal-usage-detected")
    )
    assert worker.ask("/login?user=ann", ip="192.0.2.2").status == 429
    assert worker.ask("/login?user=ann").status == 200
    assert [site.totals(name)["clients"] for name in ("log", "token")] == [1, 2]
