"""etc/completion.bash offers what the program takes."""
import re

import pytest

from building import run
from harness.system import BUILD, SOURCE, need

SCRIPT = """
. "$1"; shift
COMP_WORDS=(fcgilimit "$@") COMP_CWORD=$#
_fcgilimit
printf '%s\\n' "${COMPREPLY[@]}"
"""


def complete(*words, cwd=None):
    script = SOURCE / "etc/completion.bash"
    return set(run(need("bash"), "-c", SCRIPT, "bash", script, *words, cwd=cwd).split())


def test_every_command_and_option_in_the_help_is_offered():
    usages = re.findall(r"^  ((?:key )?[a-z]+)(.*)", run(BUILD / "fcgilimit", "--help"), re.M)
    commands = [name.split() for name, _ in usages]
    assert complete("") == {words[0] for words in commands}
    assert complete("key", "") == {words[1] for words in commands if words[0] == "key"}
    for name, usage in usages:
        options = set(re.findall(r"--[a-z]+", usage.replace("[-H ", "[--header ")))
        assert complete(*name.split(), "--") == options | {"--config", "--help"}, name


@pytest.mark.parametrize(
    "words, offered",
    [
        (["take", ""], {"api", "login"}),
        (["take", "--cost", "2", "l"], {"login"}),
        (["take", "api", ""], set()),
        (["reset", "192.0.2.1", "--limit", "a"], {"api"}),
        (["reset", "--limit", "="], {"api", "login"}),
        (["reset", "--limit", "=", "a"], {"api"}),
        (["key", "add", "partner", "--plan", ""], {"paid", "staff"}),
        (["key", "plan", "partner", "p"], {"paid"}),
        (["replay", "--json", "si"], {"site.ini"}),
    ],
)
def test_names_come_from_the_config(tmp_path, words, offered):
    (tmp_path / "site.ini").write_text(
        "[limit api]\nrate.paid = 9/s\n  [Limit login] ; forms\r\n[plan staff]\n# [limit old]\n"
    )
    assert complete("-c", "site.ini", *words, cwd=tmp_path) == offered
