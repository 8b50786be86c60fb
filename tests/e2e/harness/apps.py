"""The real programs that fcgilimit stands in front of, unmodified."""
import os
import random
import subprocess

from .system import PATH, give_away, need

GIT_ENV = {
    "PATH": PATH,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    **{
        f"GIT_{role}_{fact}": value
        for role in ("AUTHOR", "COMMITTER")
        for fact, value in [
            ("NAME", "Test"),
            ("EMAIL", "test@example.org"),
            ("DATE", "2020-01-01T00:00:00Z"),
        ]
    },
}


def git(*arguments, check=True):
    return subprocess.run(
        [need("git"), *map(str, arguments)],
        env=GIT_ENV,
        check=check,
        capture_output=True,
        text=True,
        timeout=60,
    )


def commit(work, name, content):
    (work / name).write_bytes(content)
    git("-C", work, "add", name)
    git("-C", work, "commit", "-m", f"Add {name}")


def wrap(site, name, program, **env):
    """Puts a program in cgi-bin, with the settings that it has either side of fcgilimit."""
    settings = " ".join(f"{key}={value}" for key, value in env.items())
    site.write(f"cgi-bin/{name}", f"#!/bin/sh\n{settings} exec {need(program)}\n", 0o755)


def add_git_apps(site):
    """Serves the repository "repo" by cgit.cgi, gitweb.cgi and git.cgi."""
    work, repos = site.folder / "work", site.folder / "repos"
    git("init", "-b", "main", work)
    commit(work, "README", b"Draft\n")
    git("-C", work, "tag", "first")
    commit(work, "README", b"Hello\n")
    commit(work, "noise", random.Random(1).randbytes(300_000))
    git("clone", "--bare", work, repos / "repo")
    git("-C", repos / "repo", "config", "http.receivepack", "true")
    for path in [repos, *repos.rglob("*")]:
        give_away(path)
    cgitrc = site.write(
        "cgitrc",
        f"""
        snapshots=tar.gz zip
        enable-blame=1
        footer=/dev/null
        repo.url=repo
        repo.path={repos}/repo
        """,
    )
    gitweb_config = site.write(
        "gitweb.conf",
        f"""
        $projectroot = "{repos}";
        $base_url = "/";
        $feature{{'blame'}}{{'default'}} = [1];
        """,
    )
    wrap(site, "cgit.cgi", "/usr/lib/cgit/cgit.cgi", CGIT_CONFIG=cgitrc)
    wrap(
        site,
        "gitweb.cgi",
        "/usr/share/gitweb/gitweb.cgi",
        GITWEB_CONFIG=gitweb_config,
        PATH="/usr/bin:/bin",
    )
    wrap(
        site,
        "git.cgi",
        "/usr/lib/git-core/git-http-backend",
        GIT_PROJECT_ROOT=repos,
        GIT_HTTP_EXPORT_ALL=1,
        PATH="/usr/bin:/bin",
    )


def add_dokuwiki(site):
    """Keeps the wiki's pages and caches in the site's folder. Returns the settings for PHP."""
    need("/usr/share/dokuwiki/doku.php")
    folders = "pages attic media media_attic meta media_meta cache index locks tmp log".split()
    data = site.make_folder("wiki")
    for folder in folders:
        site.make_folder(f"wiki/{folder}")
    site.write("wiki/pages/start.txt", "Welcome to the test.")
    site.write("wiki/local.php", f"<?php $conf['savedir'] = '{data}'; $conf['updatecheck'] = 0;")
    prelude = site.write("wiki/prelude.php", f"<?php define('DOKU_CONF', '{data}/');")
    extensions = [f"extension={name}" for name in ("ctype", "xml", "iconv")]
    return [f"auto_prepend_file={prelude}", f"session.save_path={data}/tmp", *extensions]


def start_php(site, listen, children=2, settings=()):
    config = site.write(
        "php-fpm.conf",
        f"""
        [global]
        error_log = {site.logs}/php.log
        [www]
        listen = {f"127.0.0.1:{listen}" if isinstance(listen, int) else listen}
        pm = static
        pm.max_children = {children}
        php_admin_value[post_max_size] = 0
        php_admin_flag[log_errors] = on
        security.limit_extensions = .php .phtml
        """,
    )
    settings = [f"-d{setting}" for setting in settings]
    program = need("/usr/sbin/php-fpm*")
    return site.start(program, "-n", *settings, "-F", "-y", config, ready=listen)


def start_fcgiwrap(site):
    socket = site.scratch / "fcgiwrap.sock"
    site.start(need("fcgiwrap"), "-f", "-s", f"unix:{socket}", ready=socket)
    return socket


def multipart(**fields):
    """A body and its content type. A field in bytes is a file."""
    body = b""
    for name, value in fields.items():
        is_file = isinstance(value, bytes)
        disposition = f'form-data; name="{name}"' + ('; filename="up.bin"' if is_file else "")
        body += (
            f"--frontier\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
            + (value if is_file else value.encode())
            + b"\r\n"
        )
    return body + b"--frontier--\r\n", "multipart/form-data; boundary=frontier"


def browse(site, url, *options):
    """The page as headless Chromium has it once any reload is over."""
    command = [
        need("chromium"),
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={site.folder}/chromium",
        "--virtual-time-budget=5000",
        "--dump-dom",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *options,
        url,
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
