"""Requests through real web servers, sent by wrk."""

import json
import math
from functools import partial
from statistics import median

import servers
from lab import RUN_PATIENCE, SOURCES, Failure, find_program, limit, run
from report import compare
from servers import CONNECTIONS

HOUR = 3_600_000
CLIENTS = {200: 10_000, 429: 100}
STRICT = limit("1/hour", "token-bucket")
ROOMY = limit("100000/day", "token-bucket")
NOTHING = "libfcgi doing nothing"
PHP = "PHP-FPM with Redis"


def wrk(url, clients, seconds, connections=CONNECTIONS):
    output = run(find_program("wrk"), "-t1", f"-c{connections}", f"-d{math.ceil(seconds)}s",
                 "--timeout=10s", "-s", SOURCES / "wrk.lua", url, "--", clients,
                 patience=RUN_PATIENCE + seconds)
    return json.loads(output.splitlines()[-1])


def speed(url, status, seconds):
    """Answers a second with `status`. In a long run a few refused clients get a new turn."""
    seen = wrk(url, CLIENTS[status], seconds)
    strays = seen["429"] if status == 200 else max(seen["200"] - CLIENTS[429], 0)
    if seen["other_status"] or seen["socket_errors"] or not seen[str(status)] or strays > (
            0 if status == 200 else seen["429"] / 1000):
        raise Failure(f"{url} should answer {status}, but wrk saw {seen}")
    return seen[str(status)] / seen["seconds"]


def race(lab, port, names, status, warm_up=1):
    """The speeds of each route. The warm-up starts processes, and uses up strict limits."""
    urls = [f"http://127.0.0.1:{port}/{name}" for name in names]
    for url in urls:
        wrk(url, CLIENTS[status], warm_up)
    return lab.rounds(*(partial(speed, url, status, lab.options.seconds) for url in urls))


def strict_script(lab):
    return servers.Redis(lab).script("token-bucket", 1, HOUR)


def refusing_php(lab):
    servers.write_limited_php(lab, strict_script(lab))
    return servers.php_fpm(lab)


def refusing_backends(lab):
    return {"ours": servers.fcgilimit(lab, lab.config(STRICT)),
            "nothing": servers.spawn(lab, lab.program("responder"), CONNECTIONS),
            "limited.php": refusing_php(lab)}


def refusal_rows(server, ours, nothing, php):
    work = f"Refusals through {server}"
    yield compare(work, ours, NOTHING, nothing, 0.9)
    # Nothing behind FastCGI can be twice as fast as PHP where doing nothing is not.
    yield compare(work, ours, PHP, php, min(2, 0.9 * median(nothing) / median(php)))


def lighttpd(lab):
    """refusals through lighttpd"""
    routes = refusing_backends(lab)
    yield from refusal_rows("lighttpd", *race(lab, servers.lighttpd(lab, routes), routes, 429))


def nginx(lab):
    """refusals through nginx"""
    routes = refusing_backends(lab)
    yield from refusal_rows("nginx", *race(lab, servers.nginx(lab, routes), routes, 429))


def apache(lab):
    """refusals through Apache with mod_fcgid"""
    routes = {"ours": [lab.program("fcgilimit"), "-c", lab.config(STRICT)],
              "nothing": [lab.program("responder"), 1], "limited.php": refusing_php(lab)}
    results = race(lab, servers.apache(lab, routes), routes, 429, warm_up=2)
    yield from refusal_rows("Apache mod_fcgid", *results)


def nginx_with_kept(lab, backends):
    """Routes to the backends over kept connections, and nginx's own two ways to limit."""
    socket, sha, amount, window = strict_script(lab).words()
    http_block = "".join(
        f"upstream {name} {{ server unix:{backend.socket}; keepalive {CONNECTIONS}; "
        "keepalive_requests 1000000; }\n" for name, backend in backends.items())
    http_block += ("limit_req_zone $http_x_forwarded_for zone=bench:1m rate=1r/m;\n"
                   "init_by_lua_block { limit = (function()\n"
                   f"{(SOURCES / 'nginx.lua').read_text()}end)() }}\n")
    routes = {name: f"fastcgi_pass {name}; fastcgi_keep_conn on;" for name in backends}
    routes["own"] = ("limit_req zone=bench; limit_req_status 429; limit_req_log_level info; "
                     "empty_gif;")
    routes["lua"] = (f"access_by_lua_block {{ limit('{socket}', '{sha}', {amount}, {window}) }} "
                     "empty_gif;")
    return servers.nginx(lab, routes, http_block, ["ndk_http_module", "ngx_http_lua_module"])


def nginx_kept(lab):
    """refusals through nginx with kept connections, and by nginx itself"""
    responder = [lab.program("responder"), CONNECTIONS * servers.NGINX_WORKERS]
    backends = {"ours": servers.fcgilimit(lab, lab.config(STRICT)),
                "nothing": servers.spawn(lab, *responder),
                "redis": servers.spawn(lab, *responder, *strict_script(lab).words())}
    ours, *peers = race(lab, nginx_with_kept(lab, backends), [*backends, "own", "lua"], 429)
    for peer, (beside, at_least) in zip(peers, (
            (NOTHING, 0.9), ("libfcgi with Redis", 1.5), ("nginx limit_req", None),
            ("nginx Lua with Redis", None))):
        yield compare("Refusals through nginx, kept connections", ours, beside, peer, at_least)


def cgi(lab):
    """a tiny CGI, allowed, beside fcgiwrap and lighttpd's mod_cgi"""
    worker = servers.fcgilimit(lab, lab.config(ROOMY))
    bare = servers.spawn(lab, lab.program("responder"), servers.CONNECTIONS,
                         lab.program("tiny.cgi"))
    routes = {"ours": worker, "tiny.cgi": servers.fcgiwrap(lab), "bare": bare}
    ours, peer, ceiling = race(lab, servers.nginx(lab, routes), routes, 200)
    yield compare("A tiny CGI through nginx", ours, "fcgiwrap", peer, 1.5)
    yield compare("A tiny CGI through nginx", ours, "libfcgi that only spawns it", ceiling)
    ours, peer = race(lab, servers.lighttpd(lab, {"ours": worker}), ["ours", "tiny.cgi"], 200)
    yield compare("A tiny CGI through lighttpd", ours, "mod_cgi", peer, 1.1)


def php(lab):
    """a PHP page, allowed, beside one that asks Redis itself"""
    servers.write_limited_php(lab, servers.Redis(lab).script("token-bucket", 100_000, 24 * HOUR))
    (servers.site(lab) / "plain.php").write_text(
        "<?php\nheader('Content-Type: text/plain');\necho \"hello\\n\";\n")
    pool = servers.php_fpm(lab)
    routes = {"plain.php": servers.fcgilimit(lab, lab.config(ROOMY, f"fastcgi = {pool.socket}")),
              "limited.php": pool}
    port = servers.nginx(lab, routes)
    for name in routes:
        if (content := servers.fetch(port, f"/{name}").content) != b"hello\n":
            raise Failure(f"{name} said {content[:200]}")
    ours, peer = race(lab, port, routes, 200)
    yield compare("A PHP page through nginx", ours, PHP, peer, 1)
