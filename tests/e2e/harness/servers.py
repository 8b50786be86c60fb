"""Real web servers on free ports, set up with the snippets in etc/servers."""
import http.client
import subprocess

from .fastcgi import Answer
from .system import SOURCE, UNPRIVILEGED, descendants, free_port, need, status_of

FASTCGI = ["apache-fcgid", "apache-proxy-fcgi", "lighttpd", "nginx"]
PLAIN = ["lighttpd-cgi"]

APACHE_MODULES = """mpm_event authn_core authn_file authz_core authz_user auth_basic alias env
    cgid setenvif authz_host authz_groupfile access_compat mime dir rewrite headers actions include
    filter proxy proxy_fcgi""".split()
APACHE = """
ServerName localhost
Listen 127.0.0.1:{port}
DefaultRuntimeDir {run}
PidFile {run}/pid
ScriptSock {run}/cgid
DocumentRoot {www}
ErrorLog {logs}/error.log
LogFormat '%v:%p %h %l %u %t "%r" %>s %O "%{{Referer}}i" "%{{User-Agent}}i"' vhost_combined
CustomLog {logs}/access.log vhost_combined
StartServers 1
Suexec Off
TypesConfig /etc/mime.types
<IfModule fcgid_module>
    FcgidIPCDir {run}/fcgid
    FcgidProcessTableFile {run}/fcgid.shm
</IfModule>
{snippets}
"""
LIGHTTPD = """
server.bind = "127.0.0.1"
server.port = {port}
server.document-root = "{www}"
server.upload-dirs = ("{run}")
server.errorlog = "{logs}/error.log"
server.breakagelog = "{logs}/breakage.log"
server.modules = ("mod_accesslog", "mod_access", "mod_alias")
accesslog.filename = "{logs}/access.log"
index-file.names = ("index.html")
{snippets}
"""
NGINX = """
daemon off;
master_process off;
pid {run}/pid;
error_log {logs}/error.log;
events {{}}
http {{
    access_log {logs}/access.log;
    client_body_temp_path {run}/body;
    fastcgi_temp_path {run}/fastcgi;
    proxy_temp_path {run}/proxy;
    uwsgi_temp_path {run}/uwsgi;
    scgi_temp_path {run}/scgi;
    {http}
    server {{
        listen 127.0.0.1:{port};
        server_name example.org;
        root {www};
        {snippets}
    }}
}}
"""


# /cgi-bin/ on a site that has never heard of fcgilimit, but for nginx's fastcgi_pass.
CGI_BIN = {
    "apache": "ScriptAlias /cgi-bin/ /usr/lib/cgi-bin/",
    "lighttpd": """
        server.modules += ("mod_cgi")
        $HTTP["url"] =~ "^/cgi-bin/" {
            cgi.assign = ("" => "")
            alias.url += ("/cgi-bin/" => "/usr/lib/cgi-bin/")
        }""",
    "nginx": """
        location /cgi-bin/ {
            root /usr/lib;
            include fastcgi_params;
            fastcgi_split_path_info (?s)^(/cgi-bin/[^/]+)(/.*)$;
            fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
            fastcgi_param PATH_INFO $fastcgi_path_info;
            fastcgi_param REMOTE_USER "";
            fastcgi_buffering off;
            client_max_body_size 0;
            error_log /var/log/nginx/fcgilimit.log;
            fastcgi_pass unix:/run/fcgilimit.sock;
        }""",
}
TAKE_OVER_CGI_BIN = FASTCGI + PLAIN
# As the package orders them.
AFTER_THE_SITE = ("lighttpd-cgi", "lighttpd-status")


class Server:
    """`names` are snippets for one server, and `extra` is the site's own config.

    With a snippet for /cgi-bin/, the site has that folder too, unless `cgi_bin` is False. Debian's
    paths in any of these lead to the test's folders, but with `debian` /usr/lib/cgi-bin stays.
    """

    def __init__(self, site, *names, extra="", family=None, **options):
        self.site, self.port = site, free_port()
        self.family = family or names[0].split("-")[0]
        self.url = f"http://127.0.0.1:{self.port}"
        self.run = site.make_folder(f"run{self.port}")
        self.www = site.folder / "www"
        self.www.mkdir(exist_ok=True)
        self.options, self.worker = options, None
        self.install()
        if options.get("cgi_bin", bool(set(names) & set(TAKE_OVER_CGI_BIN))):
            extra = CGI_BIN[self.family] + "\n" + extra
        early = [self.snippet(name) for name in names if name not in ("nginx", *AFTER_THE_SITE)]
        late = [self.snippet(name) for name in names if name in AFTER_THE_SITE]
        first, last = (self.relocate(options.get(place, "")) for place in ("first", "last"))
        config = "\n".join([first, *early, self.relocate(extra), *late, last])
        fields = {
            "port": self.port,
            "run": self.run,
            "www": self.www,
            "logs": site.logs,
            "snippets": config.replace("@PORT@", str(self.port)),
            "http": self.relocate(options.get("http", "")).replace("@PORT@", str(self.port)),
        }
        self.command = getattr(self, "_" + self.family)(fields, names)
        if options.get("start", True):
            only_fcgid = "apache-fcgid" in names and "apache-proxy-fcgi" not in names
            if "/service.sock" in config + fields["http"] and not only_fcgid:
                self.worker = site.serve(self.run / "service.sock")
            self.process = site.start(*self.command, ready=self.port)

    def relocate(self, text):
        site = self.site
        places = {
            "/usr/bin/fcgilimit": site.program,
            "/usr/libexec/fcgilimit": self.run,
            "/usr/share/fcgilimit/servers": self.run,
            "/etc/fcgilimit": site.folder / "fcgilimit",
            "/run/fcgilimit.sock": self.run / "service.sock",
            "/run/lighttpd": self.run,
            "/var/log/nginx": site.logs,
            "/var/www/html": self.www,
            "include fastcgi_params": "include /etc/nginx/fastcgi_params",
        }
        if not self.options.get("debian"):
            places.update(
                {"/usr/lib/cgi-bin": site.cgi_bin, "root /usr/lib;": f"root {site.folder};"}
            )
        for installed, here in places.items():
            text = text.replace(installed, str(here))
        return text

    def install(self):
        for file in [*SOURCE.glob("etc/servers/*"), *SOURCE.glob("etc/libexec/*")]:
            self.site.write(f"{self.run.name}/{file.name}", self.relocate(file.read_text()), 0o755)
        # The config's built-in path is that of an installed fcgilimit.
        plain = f'FCGILIMIT_CONFIG={self.site.config} exec {self.site.plain_program} "$@"'
        self.site.write(f"{self.run.name}/fcgilimit.cgi", f"#!/bin/sh\nunset PWD\n{plain}", 0o755)
        # Where nginx looks for what its own files include.
        (self.run / "fastcgi.conf").symlink_to("/etc/nginx/fastcgi.conf")

    def snippet(self, name):
        return (self.run / f"{name}.conf").read_text()

    def config_test(self):
        """What the server's own test of its config has against it; "" if nothing."""
        flag = {"apache": "-t", "lighttpd": "-tt", "nginx": "-t"}[self.family]
        done = subprocess.run(
            [*map(str, self.command), flag],
            capture_output=True,
            text=True,
            env=self.site.env,
            **UNPRIVILEGED,
        )
        return done.stderr if done.returncode != 0 else ""

    def _write(self, text):
        return self.site.write(f"{self.run.name}/server.conf", text)

    def _apache(self, fields, names):
        modules = APACHE_MODULES + self.options.get("modules", [])
        if "apache-fcgid" in names and "fcgid" not in modules:
            modules.append("fcgid")
        loads = "".join(
            f"LoadModule {name}_module {need(f'/usr/lib/apache2/modules/mod_{name}.so')}\n"
            for name in modules
            if name not in self.options.get("without", [])
        )
        return need("apache2"), "-DFOREGROUND", "-f", self._write(loads + APACHE.format(**fields))

    def _lighttpd(self, fields, _names):
        return need("lighttpd"), "-D", "-f", self._write(LIGHTTPD.format(**fields))

    def _nginx(self, fields, _names):
        return (
            need("nginx"),
            "-e",
            self.site.logs / "error.log",
            "-c",
            self._write(NGINX.format(**fields)),
        )

    def open(self, path, body=None, headers=None, client=1, method=None):
        """Client number N comes from 127.0.0.N. The response is still to be read."""
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.port, timeout=60, source_address=(f"127.0.0.{client}", 0)
        )
        connection.request(
            method or ("GET" if body is None else "POST"),
            path,
            body,
            {"Connection": "close", **(headers or {})},
        )
        return connection.getresponse()

    def get(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            return Answer(response.status, response.headers, response.read())

    def workers(self):
        """The process ids of the workers that serve it."""
        if self.worker:
            return [self.worker.process.pid]
        family = descendants(self.process.pid)
        return [pid for pid in family if status_of(pid).get("Name") == "fcgilimit"]


def bare_server(site, extra=""):
    """lighttpd running the same programs with no fcgilimit, to compare with."""
    return Server(
        site,
        family="lighttpd",
        extra=f"""
        server.modules += ("mod_fastcgi", "mod_cgi")
        alias.url = ("/cgi-bin/" => "{site.cgi_bin}/")
        cgi.assign = (".cgi" => "")
        {extra}""",
    )
