"""Generated repositories and a generated wiki. They are the same on every run."""

import itertools
import os
import random
import subprocess

from lab import Failure, find_program

GIT_ENV = {"PATH": os.defpath, "LC_ALL": "C", "GIT_CONFIG_NOSYSTEM": "1"}
# Commits and files.
REPOSITORIES = {"engine": (6000, 700), "toolkit": (3000, 400), "manual": (1500, 200),
                "library": (600, 80)}
CLONED = "library"
FIRST_DAY = 1_400_000_000
HOUR = 3600
WIKI_PAGES, WIKI_REVISIONS = 120, 6


class Author(random.Random):
    """Writes made-up words, a few of them often, as in a real text."""

    def __init__(self, seed):
        super().__init__(seed)
        syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
        self.vocabulary = sorted({"".join(self.choices(syllables, k=self.randint(2, 4)))
                                  for _ in range(3000)})
        self.shuffle(self.vocabulary)
        self.frequencies = falling(len(self.vocabulary))

    def words(self, count):
        return self.choices(self.vocabulary, cum_weights=self.frequencies, k=count)

    def prose(self, count):
        return " ".join(self.words(count)).capitalize()

    def code(self, lines):
        return ["    {}_{} = {}({}, {});\n".format(*self.words(5)) for _ in range(lines)]


def falling(count):
    """Cumulative weights by Zipf's law."""
    return list(itertools.accumulate(1 / rank for rank in range(1, count + 1)))


def data(text):
    return f"data {len(text)}\n{text}\n"


def versions(author):
    lines = author.code(int(author.lognormvariate(5, 0.8)) + 10)
    while True:
        yield "".join(lines)
        for _ in range(author.randint(1, 3)):
            at, count = author.randrange(len(lines)), author.randint(1, 6)
            lines[at:at + count] = author.code(count + (author.random() < 0.3))


def history(author, commits, files):
    """A stream for fast-import. That makes deltas only of neighbours, so blobs go file by file."""
    folders = ["", "src/", *(f"{top}/{name}/" for top in ("src", "lib", "tests")
                             for name in author.sample(author.vocabulary, 1 + files // 100))]
    paths = [f"{author.choice(folders)}{name}.c"
             for name in author.sample(author.vocabulary, files)]
    changes, marks, weights = [[] for _ in range(commits)], itertools.count(1), falling(files)
    touched = {path: {0} for path in paths}
    for number in range(1, commits):
        for path in author.choices(paths, cum_weights=weights, k=author.randint(1, 3)):
            touched[path].add(number)
    for path, numbers in touched.items():
        for number, text, mark in zip(sorted(numbers), versions(author), marks):
            yield f"blob\nmark :{mark}\n{data(text)}"
            changes[number].append(f"M 644 :{mark} {path}\n")
    for number, mark in zip(range(commits), marks):
        name = author.vocabulary[author.randrange(20)]
        who = f"{name.title()} <{name}@example.org> {FIRST_DAY + number * 8 * HOUR} +0000"
        yield (f"commit refs/heads/master\nmark :{mark}\ncommitter {who}\n"
               + data(f"{author.prose(6)}\n\n{author.prose(12)}.\n") + "".join(changes[number]))
        if number % 60 == 59:
            yield f"tag v{number // 60}.0\nfrom :{mark}\ntagger {who}\n{data(author.prose(5))}"
        if number % 45 == 44:
            yield f"reset refs/heads/{name}-{number}\nfrom :{mark}\n\n"


def git(*words, **options):
    done = subprocess.run([find_program("git"), "-c", "safe.directory=*", *words], env=GIT_ENV,
                          text=True, capture_output=True, **options)
    if done.returncode != 0:
        raise Failure(f"git: {done.stderr}")
    return done.stdout


def make_repositories(folder):
    for name, size in REPOSITORIES.items():
        author, repository = Author(name), folder / f"{name}.git"
        git("init", "--bare", "--initial-branch=master", repository)
        git("-C", repository, "fast-import", "--quiet", input="".join(history(author, *size)))
        git("-C", repository, "pack-refs", "--all")
        os.utime(repository / "packed-refs", (FIRST_DAY, FIRST_DAY))  # cgit shows its age
        (repository / "description").write_text(author.prose(5) + "\n")


def wiki_section(author, names):
    paragraphs = [f"{author.prose(40)} [[:{author.choice(names)}]] **{author.prose(3)}** "
                  f"{author.prose(30)}." for _ in range(author.randint(1, 4))]
    table = "".join("| {} | {} | {} |\n".format(*author.words(3)) for _ in range(6))
    extra = author.choice([table, f"<code c>\n{''.join(author.code(12))}</code>\n", ""])
    return "\n\n".join([f"===== {author.prose(3)} =====", *paragraphs, extra, ""])


def write_dated(path, text, date):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (date, date))


def make_wiki(folder):
    """Pages with older revisions and change logs, as DokuWiki keeps them."""
    author, changes = Author("wiki"), []
    for name in "media media_attic media_meta cache index locks tmp log".split():
        (folder / name).mkdir(parents=True)
    spaces = author.sample(author.vocabulary, 6)
    names = ["start", *(f"{author.choice(spaces)}:{name}"
                        for name in author.sample(author.vocabulary, WIKI_PAGES))]
    for number, name in enumerate(names):
        sections = [wiki_section(author, names) for _ in range(author.randint(3, 12))]
        path, log = name.replace(":", "/"), []
        for revision in range(WIKI_REVISIONS):
            date = FIRST_DAY + (revision * len(names) + number) * HOUR
            sections[author.randrange(len(sections))] = wiki_section(author, names)
            text = f"====== {name} ======\n\n" + "".join(sections)
            write_dated(folder / f"attic/{path}.{date}.txt", text, date)
            log.append(f"{date}\t192.0.2.1\t{'E' if revision else 'C'}\t{name}\t\t"
                       f"{author.prose(4)}\t\t0\n")
        write_dated(folder / f"pages/{path}.txt", text, date)
        write_dated(folder / f"meta/{path}.changes", "".join(log), date)
        changes += log
    (folder / "meta/_dokuwiki.changes").write_text("".join(sorted(changes)))
