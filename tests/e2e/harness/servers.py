"""Real web servers on free ports, set up with the snippets in etc/servers."""
import http.client
import pathlib

from .fastcgi import Answer
from .system import SOURCE, descendants, free_port, need, status_of

FASTCGI = ["apache-fcgid", "apache-proxy-fcgi", "lighttpd", "nginx"]
PLAIN = ["apache-cgi", "lighttpd-cgi"]

APACHE_MODULES = """mpm_event authn_core authn_file authz_core authz_user auth_basic alias env
    cgid""".split()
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
server.modules = ("mod_accesslog", "mod_auth", "mod_authn_file")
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
    server {{
        listen 127.0.0.1:{port};
        server_name example.org;
        root {www};
        {snippets}
    }}
}}
"""


class Server:
    """`names` are snippets for one server. `extra` is more of its config."""

    def __init__(self, site, *names, extra="", family=None):
        self.site, self.port = site, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.run = site.make_folder(f"run{self.port}")
        self.www = site.folder / "www"
        self.www.mkdir(exist_ok=True)
        self.worker = None
        snippets = "\n".join([*map(self.snippet, names), extra])
        fields = {
            "port": self.port,
            "run": self.run,
            "www": self.www,
            "logs": site.logs,
            "snippets": snippets,
        }
        if "/service.sock" in snippets and "apache-fcgid" not in names:
            self.worker = site.serve(self.run / "service.sock")
        command = getattr(self, "_" + (family or names[0].split("-")[0]))(fields, names)
        self.process = site.start(*command, ready=self.port)

    def snippet(self, name):
        site = self.site
        text = (SOURCE / f"etc/servers/{name}.conf").read_text()
        for installed, here in {
            "/usr/bin/fcgilimit": site.program,
            "/usr/libexec/fcgilimit": pathlib.Path(site.plain_program).parent,
            "/etc/fcgilimit": site.folder / "fcgilimit",
            "/usr/lib/cgi-bin": site.cgi_bin,
            "root /usr/lib;": f"root {site.folder};",
            "/run/fcgilimit.sock": self.run / "service.sock",
            "/run/lighttpd": self.run,
            "/var/log/nginx": site.logs,
            "include fastcgi_params": "include /etc/nginx/fastcgi_params",
        }.items():
            text = text.replace(installed, str(here))
        return text

    def _write(self, text):
        return self.site.write(f"{self.run.name}/server.conf", text)

    def _apache(self, fields, names):
        modules = APACHE_MODULES + (
            ["fcgid"] if "apache-fcgid" in names else ["proxy", "proxy_fcgi"]
        )
        loads = "".join(
            f"LoadModule {name}_module {need(f'/usr/lib/apache2/modules/mod_{name}.so')}\n"
            for name in modules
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
        server.modules += ("mod_alias", "mod_fastcgi", "mod_cgi")
        alias.url = ("/cgi-bin/" => "{site.cgi_bin}/")
        cgi.assign = (".cgi" => "")
        {extra}""",
    )
