"""A site for one case: a web server with Debian's worker counts, what guards it, and the app."""

import contextlib
import os
import signal
from pathlib import Path

import servers
from lab import SOURCES, find_program, megabytes

from . import peers
from .apps import wiki_settings
from .survey import CORES

SERVERS = ["nginx", "lighttpd", "mod_proxy_fcgi", "mod_fcgid"]
FRONTS = ["fcgilimit", "limit_req", "haproxy", "bare"]
SHIPPED = SOURCES.parents[1] / "etc"
# Debian's one child would leave the other cores idle.
FCGIWRAP_CHILDREN = 2 * CORES
PHP_CHILDREN = 5

PHP_FPM = """
[global]
error_log = {folder}/error.log
[www]
listen = {folder}/socket
pm = dynamic
pm.max_children = {children}
pm.start_servers = 2
pm.min_spare_servers = 1
pm.max_spare_servers = 3
php_admin_value[session.save_path] = {folder}
; The feed sets off so many warnings that nginx would answer 502, on the bare site too.
php_admin_flag[log_errors] = off
; With it, five times the capacity is more requests than two cores can make and refuse.
php_admin_flag[opcache.enable] = off
"""
NGINX = r"""
daemon off;
pid {folder}/pid;
worker_processes auto;
events {{ worker_connections 768; }}
http {{
    sendfile on;
    tcp_nopush on;
    gzip on;
    include /etc/nginx/mime.types;
    access_log {folder}/access;
    {spools}
    {zones}
    server {{
        listen 127.0.0.1:{port};
        server_name example.org;
        root {www};
        location /cgi-bin/ {{
            root /usr/lib;
            fastcgi_split_path_info ^(/cgi-bin/[^/]+)(/.*)$;
            include /etc/nginx/fastcgi.conf;
            fastcgi_param PATH_INFO $fastcgi_path_info;
            fastcgi_pass unix:{backend};
            {limits}
        }}
        location ~ ^/dokuwiki/.*\.php$ {{
            root /usr/share;
            include /etc/nginx/fastcgi.conf;
            fastcgi_pass unix:{backend};
            {limits}
        }}
    }}
}}
"""
LIGHTTPD = """
server.bind = "127.0.0.1"
server.port = {port}
server.document-root = "{www}"
server.upload-dirs = ("{folder}")
server.errorlog = "{folder}/error.log"
server.modules = ("mod_alias", "mod_accesslog")
accesslog.filename = "{folder}/access"
{guard}
"""
LIGHTTPD_CGI = 'include "/etc/lighttpd/conf-available/10-cgi.conf"\n'
LIGHTTPD_PHP = """
server.modules += ("mod_fastcgi")
alias.url += ("/dokuwiki/" => "/usr/share/dokuwiki/")
fastcgi.server += (".php" => (({backend})))
"""
LIGHTTPD_PHP_WORKER = """
"socket" => "/run/lighttpd/fcgilimit-php.sock",
"bin-path" => "/usr/bin/fcgilimit -c /etc/fcgilimit.ini",
"bin-environment" => ("FCGILIMIT_APP" => "php"),
"max-procs" => 1,
"""
APACHE_MODULES = "mpm_event authz_core alias env setenvif mime cgid proxy proxy_fcgi fcgid".split()
APACHE = """
ServerName example.org
Listen 127.0.0.1:{port}
DefaultRuntimeDir {folder}
PidFile {folder}/pid
ScriptSock {folder}/cgid
FcgidIPCDir {folder}/fcgid
FcgidProcessTableFile {folder}/fcgid-table
ErrorLog {folder}/error.log
CustomLog {folder}/access "%h %t %r %>s %b"
TypesConfig /etc/mime.types
DocumentRoot {www}
Include /etc/apache2/mods-available/mpm_event.conf
Include /etc/apache2/mods-available/fcgid.conf
<Directory />
    AllowOverride None
</Directory>
{guard}
ScriptAlias /cgi-bin/ /usr/lib/cgi-bin/
<Directory /usr/lib/cgi-bin>
    Options +ExecCGI
</Directory>
"""
APACHE_PHP = r"""
Alias /dokuwiki /usr/share/dokuwiki
<FilesMatch \.php$>
    SetHandler "proxy:unix:{backend}|fcgi://fcgilimit"
    SetEnv FCGILIMIT_APP php
</FilesMatch>
"""


def family_of(leader):
    """The live processes in its session, and their descendants."""
    facts = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, _, session = stat.read_text().rpartition(")")[2].split()[:4]
            if state != "Z":
                facts[int(stat.parent.name)] = int(parent), int(session)
    family = [pid for pid, (_, session) in facts.items() if session == leader]
    for member in family:
        family += [pid for pid, (parent, session) in facts.items()
                   if parent == member and session != leader]
    return family


def end_family(leader):
    """At once: left to itself, a server would first work off the crawl."""
    while family := family_of(leader):
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class Site:
    """Each server has a session of its own, as a service has, and its programs are in that."""

    def __init__(self, lab, app, server="nginx", front="bare", capacity=0):
        self.lab, self.app, self.front, self.capacity = lab, app, front, capacity
        self.folder, self.port = lab.new_folder("site"), servers.free_port()
        self.is_ours, self.leaders = front == "fcgilimit", []
        self.php = self.start_php() if app.is_php else None
        if self.is_ours:
            self.install()
        getattr(self, server)()
        if front == "haproxy":
            self.haproxy()

    def start(self, words, address):
        self.adopt(self.lab.start(words, address).pid)

    def adopt(self, leader):
        self.leaders.append(leader)
        self.lab.callback(end_family, leader)

    def worker_megabytes(self):
        """The peak resident memory of the largest worker, or 0."""
        peaks = [0]
        for pid in (pid for leader in self.leaders for pid in family_of(leader)):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "fcgilimit\n":
                    peaks.append(megabytes(pid, "VmHWM"))
        return max(peaks)

    def relocate(self, text):
        for installed, here in {"/usr/bin/fcgilimit": self.lab.program("fcgilimit"),
                                "/usr/libexec/fcgilimit": self.folder,
                                "/usr/share/fcgilimit/servers": self.folder,
                                "/etc/fcgilimit.ini": self.folder / "fcgilimit.ini",
                                "/run/fcgilimit.sock": self.folder / "fcgilimit.sock",
                                "/run/lighttpd": self.folder}.items():
            text = text.replace(installed, str(here))
        return text

    def write(self, name, template, **fields):
        (self.folder / name).write_text(self.relocate(template.format(
            folder=self.folder, port=self.port, www=self.lab.common / "www", **fields)))
        return self.folder / name

    def install(self):
        for file in [*SHIPPED.glob("servers/*"), *SHIPPED.glob("libexec/*")]:
            (self.folder / file.name).write_text(self.relocate(file.read_text()))
            (self.folder / file.name).chmod(0o755)
        php = f"[app php]\nfastcgi = {self.php}\nscripts = /usr/share/dokuwiki\n"
        write_config(self.folder, php if self.php else "")

    def start_php(self):
        folder = self.lab.new_folder("php")
        (folder / "fpm.conf").write_text(PHP_FPM.format(folder=folder, children=PHP_CHILDREN))
        self.start([find_program(*servers.PHP_FPM_NAMES), "-F", "-y", folder / "fpm.conf",
                    *wiki_settings(self.lab.options.keep)], folder / "socket")
        return folder / "socket"

    def service(self):
        path = self.folder / "fcgilimit.sock"
        self.start([self.lab.program("fcgilimit"), "-c", self.folder / "fcgilimit.ini", "serve",
                    "--listen", path], path)
        return path

    def fcgiwrap(self):
        backend = servers.fcgiwrap(self.lab, FCGIWRAP_CHILDREN)
        self.adopt(backend.pid)
        return backend.socket

    def nginx(self):
        backend = self.service() if self.is_ours else self.php or self.fcgiwrap()
        zones, limits = peers.limit_req(self.capacity) if self.front == "limit_req" else ("", "")
        config = self.write("nginx.conf", NGINX, backend=backend, zones=zones, limits=limits,
                            spools=servers.nginx_spools(self.folder))
        self.start([find_program("nginx"), "-e", self.folder / "error.log", "-c", config],
                   self.port)

    def haproxy(self):
        behind, self.port = self.port, servers.free_port()
        config = self.write("haproxy.cfg", peers.HAPROXY, behind=behind,
                            workers=PHP_CHILDREN if self.php else FCGIWRAP_CHILDREN)
        self.start([find_program("haproxy"), "-db", "-f", config], self.port)

    def lighttpd(self):
        if self.php:
            guard = LIGHTTPD_PHP.format(
                backend=LIGHTTPD_PHP_WORKER if self.is_ours else f'"socket" => "{self.php}"')
        else:
            guard = f'include "{self.folder}/lighttpd.conf"\n' * self.is_ours + LIGHTTPD_CGI
        config = self.write("server.conf", LIGHTTPD, guard=guard)
        self.start([find_program("lighttpd"), "-D", "-f", config], self.port)

    def apache(self, snippet, backend):
        loads = servers.apache_loads(APACHE_MODULES)
        guard = f"Include {self.folder}/{snippet}\n" * self.is_ours
        if self.php:
            guard += APACHE_PHP.format(backend=backend)
        config = self.write("server.conf", loads + APACHE, guard=guard)
        self.start([find_program("apache2"), "-DFOREGROUND", "-f", config], self.port)

    def mod_proxy_fcgi(self):
        self.apache("apache-proxy-fcgi.conf", self.service() if self.is_ours else self.php)

    def mod_fcgid(self):
        self.apache("apache-fcgid.conf", self.php)


def write_config(folder, apps):
    """The shipped config as it is, and then only where things are. The proxy is for git."""
    (folder / "fcgilimit.ini").write_text(
        (SHIPPED / "fcgilimit.ini").read_text()
        + f"\n[server]\ntrusted_proxies = 127.0.0.1\n[store]\npath = {folder}/state.db\n{apps}")
    return folder / "fcgilimit.ini"
