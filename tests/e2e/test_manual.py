"""The manual agrees with the program, and its examples and links work."""
import re
import subprocess

import pytest

from harness.system import SOURCE, need

DOCS = SOURCE / "docs"
PAGES = [*SOURCE.glob("README.md"), *sorted(DOCS.glob("*.md"))]
REFERENCE = (DOCS / "fcgilimit.ini.5.md").read_text()
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
HEADINGS = {"SERVER": "SERVER", "STORE": "STORE", "APP": "APPS", "LIMIT": "LIMITS", "PLAN": "PLANS"}


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def examples(text):
    return [body for language, body in FENCED.findall(text) if language == "ini"]


def test_every_setting_has_an_entry_and_an_example():
    source = (SOURCE / "src/config/settings.c").read_text()
    settings = re.findall(r'^ +\{([A-Z]+)\("?(\w+)(.*)', source, re.M)
    assert len(settings) == source.count(", parse_")
    for kind, heading in HEADINGS.items():
        chapter = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        defaults = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", chapter, re.M))
        declared = {name: rest for section, name, rest in settings if section == kind}
        assert set(defaults) == set(declared)
        sections = "".join(re.findall(rf"^\[{kind.lower()}\b[^[]*", chapter, re.M))
        for name, rest in declared.items():
            assert re.search(rf"^{name} = ", sections, re.M), f"{name} has no example"
            for preset in re.findall(r'\.preset = "(.*?)"', rest):
                assert re.sub("[`,]|;.*", "", defaults[name]) == preset, name


@each_page([page for page in PAGES if examples(page.read_text())])
def test_the_examples_parse(site, page):
    for example in examples(page.read_text()):
        sections = set(re.findall(r"^ *\[(\w+)", example, re.M))
        if not sections & {"server", "store", "app", "limit", "plan"}:
            continue  # a few lines out of a section, or another program's config
        if not sections & {"app", "limit"}:
            example += "[limit filler]\nrate = 1/s\n"
        for name in re.findall(r"(?: @|^ *refusal_\w+ = )(\S+)", example, re.M):
            example = example.replace(name, site.write(name.split("/")[-1], "").name)
        site.write(site.config.name, example)
        # Unlike check, replay does not ask that the apps exist.
        done = site.run("replay", "/dev/null", status=None)
        errors = [line for line in done.stderr.splitlines() if "without hiredis" not in line]
        assert done.returncode == 0 or (done.returncode == 78 and not errors), example + done.stderr


def test_every_command_is_described_with_its_options(site):
    usages = re.findall(r"^  (\S.*?)(?:  .*)?$", site.run("--help").stdout, re.M)
    assert "check" in usages and "backup FILE" in usages
    manual = (DOCS / "fcgilimit.8.md").read_text()
    assert [usage for usage in usages if f"\n| `{usage}` |" not in manual] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page(PAGES)
def test_the_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\(([^):]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    assert broken == []


@each_page(sorted(DOCS.glob("*.[1-8].md")))
def test_the_man_pages_are_well_formed(page):
    convert = ["-v", "version=1", "-v", "date=2020-01-01", "-f", SOURCE / "build-aux/man.awk"]
    roff = subprocess.check_output([need("awk"), *convert, page], text=True)
    assert not re.search(r"^[^.].*(`|\]\()", roff, re.M), "some Markdown is left"
    lint = subprocess.run(
        [need("mandoc"), "-Tlint", "-W", "warning"], input=roff, capture_output=True, text=True
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
