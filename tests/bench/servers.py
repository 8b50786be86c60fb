"""Starts the servers. A web server is given routes, and returns its port."""

import http.client
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from lab import SOURCES, Failure, find_program

CONNECTIONS = 16
NGINX_WORKERS = min(len(os.sched_getaffinity(0)), 4)
NGINX_MODULES = Path("/usr/lib/nginx/modules")
APACHE_MODULES = Path("/usr/lib/apache2/modules")
PHP_FPM_NAMES = ["php-fpm", *(f"php-fpm8.{minor}" for minor in range(6, -1, -1))]


@dataclass
class Script:
    """A rate limit in Redis."""
    socket: Path
    sha: str
    amount: int
    window: int

    def words(self):
        return [self.socket, self.sha, self.amount, self.window]


class Redis:
    """Its fastest set-up: a Unix socket, scripts loaded ahead, and nothing saved to disk."""

    def __init__(self, lab):
        self.socket = lab.new_folder("redis") / "socket"
        lab.start([find_program("redis-server", "valkey-server"), "--port", 0, "--unixsocket",
                   self.socket, "--save", "", "--appendonly", "no", "--loglevel", "warning"],
                  self.socket)

    def call(self, *words):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall((f"*{len(words)}\r\n" + "".join(
                f"${len(word.encode())}\r\n{word}\r\n" for word in words)).encode())
            with connection.makefile() as reply:
                line = reply.readline()
                if not line.startswith(("+", "$")):
                    raise Failure(f"Redis: {line}")
                return (reply.readline() if line[0] == "$" else line[1:]).strip()

    def script(self, algorithm, amount, window):
        sha = self.call("SCRIPT", "LOAD", (SOURCES / f"{algorithm}.lua").read_text())
        return Script(self.socket, sha, amount, window)


@dataclass
class Backend:
    """A FastCGI server."""
    socket: Path
    pid: int


def fcgilimit(lab, config):
    path = lab.new_folder("worker") / "socket"
    process = lab.start([lab.program("fcgilimit"), "-c", config, "serve", "--listen", path], path)
    return Backend(path, process.pid)


def spawn(lab, *words):
    """Starts a FastCGI program with its socket as standard input."""
    path = lab.new_folder("spawn") / "socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(1024)
        path.chmod(0o666)
        return Backend(path, lab.start(words, path, stdin=listener).pid)


def fcgiwrap(lab, children=CONNECTIONS):
    return spawn(lab, find_program("fcgiwrap"), "-c", children)


def php_fpm(lab):
    folder = lab.new_folder("php")
    (folder / "fpm.conf").write_text(f"""
[global]
error_log = {folder}/error.log
log_level = warning
[bench]
listen = {folder}/socket
listen.backlog = 1024
pm = static
pm.max_children = {CONNECTIONS}
""")
    process = lab.start([find_program(*PHP_FPM_NAMES), "-F", "-y", folder / "fpm.conf",
                         "-d", "opcache.enable=1", "-d", "opcache.validate_timestamps=0",
                         "-d", "opcache.file_update_protection=0",
                         "-d", "redis.pconnect.echo_check_liveness=0"], folder / "socket")
    return Backend(folder / "socket", process.pid)


def site(lab):
    """The document root. The route /NAME has the file NAME here as its script."""
    return lab.folder / "site"


def write_limited_php(lab, script):
    page = (SOURCES / "limited.php").read_text()
    for name, value in vars(script).items():
        page = page.replace(f"@{name}@", str(value))
    (site(lab) / "limited.php").write_text(page)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


NGINX_PARAMS = "".join(f"fastcgi_param {name} {value};\n" for name, value in {
    "QUERY_STRING": "$query_string", "REQUEST_METHOD": "$request_method",
    "CONTENT_TYPE": "$content_type", "CONTENT_LENGTH": "$content_length",
    "SCRIPT_NAME": "$fastcgi_script_name", "REQUEST_URI": "$request_uri",
    "SCRIPT_FILENAME": "$document_root$fastcgi_script_name", "DOCUMENT_ROOT": "$document_root",
    "SERVER_PROTOCOL": "$server_protocol", "GATEWAY_INTERFACE": "CGI/1.1",
    "REMOTE_ADDR": "$remote_addr", "REMOTE_PORT": "$remote_port", "SERVER_ADDR": "$server_addr",
    "SERVER_PORT": "$server_port", "SERVER_NAME": "localhost"}.items())


def nginx_pass(backend):
    return f"fastcgi_pass unix:{backend.socket};"


def nginx_spools(folder):
    return "".join(f"{kind}_temp_path {folder}/{kind};\n"
                   for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))


def nginx(lab, routes, http_block="", modules=()):
    """A route is a Backend, or the directives of its location."""
    folder, port = lab.new_folder("nginx"), free_port()
    loads = "".join(f"load_module {NGINX_MODULES}/{name}.so;\n" for name in modules)
    locations = "".join(
        f"location = /{name} {{ {route if isinstance(route, str) else nginx_pass(route)} }}\n"
        for name, route in routes.items())
    (folder / "nginx.conf").write_text(f"""{loads}
daemon off;
pid {folder}/pid;
worker_processes {NGINX_WORKERS};
events {{ worker_connections 1024; }}
http {{
    access_log off;
    keepalive_requests 1000000;
    client_max_body_size 0;
    {nginx_spools(folder)}{NGINX_PARAMS}{http_block}
    server {{
        listen 127.0.0.1:{port};
        root {site(lab)};
        {locations}
    }}
}}
""")
    lab.start([find_program("nginx"), "-e", folder / "error.log", "-c", folder / "nginx.conf"],
              port)
    return port


def lighttpd(lab, routes, more=""):
    """A route is a Backend. /tiny.cgi is run by mod_cgi."""
    folder, port = lab.new_folder("lighttpd"), free_port()
    backends = ", ".join(
        f'"/{name}" => (("socket" => "{backend.socket}",'
        f' "check-local" => "{"enable" if name.endswith("/") else "disable"}"))'
        for name, backend in routes.items())
    (folder / "lighttpd.conf").write_text(f"""
server.modules = ("mod_fastcgi", "mod_cgi")
server.bind = "127.0.0.1"
server.port = {port}
server.document-root = "{site(lab)}"
server.max-keep-alive-requests = 65535
cgi.assign = ("/tiny.cgi" => "")
fastcgi.server = ({backends})
{more}
""")
    lab.start([find_program("lighttpd"), "-D", "-f", folder / "lighttpd.conf"], port)
    return port


def apache_route(lab, name, route):
    if isinstance(route, Backend):
        handler = f'SetHandler "proxy:unix:{route.socket}|fcgi://localhost"'
    else:
        (site(lab) / name).touch()
        handler = f'SetHandler fcgid-script\nFcgidWrapper "{" ".join(map(str, route))}"'
    return f"<Files {name}>\nOptions +ExecCGI\n{handler}\n</Files>\n"


def apache_loads(modules):
    return "".join(f"LoadModule {name}_module {APACHE_MODULES}/mod_{name}.so\n" for name in modules)


def apache(lab, routes):
    """A route is a Backend for mod_proxy_fcgi, or a command for mod_fcgid to start."""
    folder, port = lab.new_folder("apache"), free_port()
    loads = apache_loads(["mpm_event", "authz_core", "fcgid", "proxy", "proxy_fcgi"])
    (folder / "apache.conf").write_text(f"""{loads}
ServerRoot {folder}
ServerName localhost
Listen 127.0.0.1:{port}
PidFile {folder}/pid
DefaultRuntimeDir {folder}
ErrorLog {folder}/error.log
DocumentRoot {site(lab)}
StartServers 2
ThreadsPerChild 64
MaxRequestWorkers 128
MaxKeepAliveRequests 0
FcgidIPCDir {folder}/fcgid
FcgidProcessTableFile {folder}/fcgid-table
FcgidOutputBufferSize 0
FcgidSpawnScoreUpLimit 1000
FcgidMinProcessesPerClass 32
FcgidProcessLifeTime 0
<Directory />
AllowOverride None
</Directory>
""" + "".join(apache_route(lab, name, route) for name, route in routes.items()))
    lab.start([find_program("apache2"), "-DFOREGROUND", "-f", folder / "apache.conf"], port)
    return port


def fetch(port, target, headers=None, body=None, statuses=(200,)):
    """One request on a connection of its own. The response has its body as `content`."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", target, body,
                           {"X-Forwarded-For": "192.0.2.1", **(headers or {})})
        response = connection.getresponse()
        response.content = response.read()
    finally:
        connection.close()
    if response.status not in statuses:
        raise Failure(f"{target} answered {response.status}: {response.content[:200]}")
    return response
