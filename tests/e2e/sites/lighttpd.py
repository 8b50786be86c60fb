from . import Ask, Setup, locked, static

WAYS = ["lighttpd", "lighttpd-cgi"]
BY_HAND = ["lighttpd-by-hand"]
DECIDING = ["lighttpd-auth"]
MOD_CGI = 'server.modules += ("mod_cgi")\n'
CGI_BIN = MOD_CGI + (
    '$HTTP["url"] =~ "^/cgi-bin/" {\n'
    'cgi.assign = ("" => "")\nalias.url += ("/cgi-bin/" => "/usr/lib/cgi-bin/")\n}\n'
)
DEBIANS_CGI_BIN = 'include "/etc/lighttpd/conf-available/10-cgi.conf"\n'
# Loaded last, which works with mod_cgi.
MOD_AUTH = """server.modules += ("mod_auth", "mod_authn_file")
auth.backend = "htpasswd"
auth.backend.htpasswd.userfile = "/var/www/html/../users"
"""
OWN_PHP = """server.modules += ("mod_fastcgi")
static-file.exclude-extensions = (".php")
fastcgi.server += (".php" => (("socket" => "@FPM@", "broken-scriptfilename" => "enable")))
fastcgi.map-extensions += (".phtml" => ".php")
"""
PHP = OWN_PHP.replace("@FPM@", "@PHP@")
SHOW = "/cgi-bin/show.cgi"


def login(path=""):
    rule = '("method" => "basic", "realm" => "x", "require" => "valid-user")'
    return f'auth.require = ("{path}" => {rule})\n'


def where(condition, rules):
    return f"{condition} {{\n{rules}\n}}\n"


SETUPS = [
    Setup(
        "a plain cgi-bin",
        CGI_BIN
        + 'server.modules += ("mod_setenv")\nsetenv.set-environment = ("COLOUR" => "green")',
        [
            Ask(SHOW + "/a%20b/c?x=1"),
            Ask(SHOW + "?two+words"),
            Ask(SHOW, body=b"a=1"),
            Ask("/cgi-bin/sub/show.cgi/more"),
            Ask("/cgi-bin/odd%20100%25.cgi"),
            Ask("/cgi-bin/missing.cgi", 404),
            Ask("/cgi-bin/style.css", 500),
        ],
    ),
    Setup(
        "a password on a path",
        CGI_BIN + MOD_AUTH + login("/cgi-bin/admin.cgi"),
        [Ask(SHOW), locked("/cgi-bin/admin.cgi"), locked("/cgi-bin/admin.cgi/more")],
    ),
    Setup(
        "a password for a host, and address rules",
        CGI_BIN
        + MOD_AUTH
        + where('$HTTP["host"] == "shut.test"', login())
        + where('$HTTP["remoteip"] == "127.0.0.3"', 'url.access-deny = ("")')
        + where('$HTTP["url"] == "/cgi-bin/admin.cgi"', 'url.access-deny = ("")'),
        [
            Ask(SHOW),
            locked(SHOW, headers={"Host": "shut.test"}),
            Ask(SHOW, 403, client=3),
            Ask("/cgi-bin/admin.cgi", 403),
        ],
    ),
    Setup(
        "a body limit, and rewrites",
        CGI_BIN
        + 'server.modules += ("mod_rewrite")\nserver.max-request-size = 1\n'
        + 'url.rewrite-once = ("^/wiki/(.*)" => "/cgi-bin/show.cgi/$1?from=wiki")',
        [Ask("/wiki/Start"), Ask(SHOW, body=b"x" * 1000), Ask(SHOW, 413, body=b"x" * 2000)],
    ),
    Setup(
        "PHP beside CGI, of which only CGI is handed over",
        CGI_BIN + OWN_PHP,
        [
            Ask(SHOW),
            Ask("/cgi-bin/show.php", 500),
            static("/php/show.php"),
            static("/php/show.phtml", shows="(user)"),
        ],
    ),
    Setup(
        "PHP beside CGI, both handed over",
        CGI_BIN + PHP + MOD_AUTH + login("/php/admin.php"),
        [
            Ask(SHOW + "/tree/index.php", shows="show.cgi"),
            Ask("/php/show.php/more?x=1"),
            Ask("/php/show.phtml", shows="(user)"),
            locked("/php/admin.php"),
        ],
        "[app php]\nfastcgi = @FPM@",
        ways=WAYS[:1],
    ),
    Setup(
        "an interpreter, with static files and PHP among the scripts",
        MOD_CGI
        + OWN_PHP
        + where(
            '$HTTP["url"] =~ "^/app/"',
            'cgi.assign = (".pl" => "/usr/bin/perl", ".cgi" => "")\n@MAP .pl .cgi@',
        )
        + where('$HTTP["url"] =~ "^/app/uploads/"', "cgi.assign = ()\n@MAP@"),
        [
            Ask("/app/show.pl/more"),
            Ask("/app/show.cgi"),
            static("/app/style.css"),
            static("/app/executable.css"),
            static("/app/show.phtml", shows="(user)"),
            static("/app/uploads/show.cgi", shows="#!/usr/bin/perl"),
        ],
        "[app www]\ncgi = /var/www/html/app\ninterpreter = .pl /usr/bin/perl",
        ways=BY_HAND,
    ),
    Setup(
        "PHP in a folder of CGI programs, both handed over",
        MOD_CGI + PHP + where('$HTTP["url"] =^ "/app/"', 'cgi.assign = (".cgi" => "")\n@MAP .cgi@'),
        [Ask("/app/show.cgi"), Ask("/app/show.php/more", shows="(user)"), Ask("/php/show.php")],
        "[app www]\ncgi = /var/www/html/app\n[app php]\nfastcgi = @FPM@",
        ways=BY_HAND,
    ),
    Setup(
        "virtual hosts",
        MOD_CGI
        + MOD_AUTH
        + where(
            '$HTTP["host"] == "a.test"',
            'server.document-root = "/var/www/html/app"\ncgi.assign = (".cgi" => "")\n@MAP .cgi@\n'
            + login("/uploads/"),
        )
        + where(
            '$HTTP["host"] == "b.test"',
            'server.document-root = "/var/www/html/php"\ncgi.assign = (".cgi" => "")',
        ),
        [
            Ask("/show.cgi", headers={"Host": "a.test"}),
            locked("/uploads/show.cgi", headers={"Host": "a.test"}),
            static("/show.cgi", headers={"Host": "b.test"}, shows="(user)"),
            static("/app/show.cgi", shows="#!/usr/bin/perl"),
        ],
        "[app www]\ncgi = /var/www/html/app",
        ways=BY_HAND,
    ),
    Setup(
        "deciding only, in front of PHP",
        OWN_PHP + MOD_AUTH + login("/app/uploads/"),
        [
            static("/app/show.php"),
            static("/app/show.phtml", shows="(user)"),
            static("/app/style.css"),
            static("/app/uploads/show.cgi", 401, 200),
        ],
        ways=DECIDING,
    ),
    Setup(
        "Debian's cgit and gitweb",
        MOD_CGI
        + 'server.modules += ("mod_setenv")\n'
        + 'setenv.set-environment = ("CGIT_CONFIG" => "/var/www/html/../cgitrc",\n'
        + '"GITWEB_CONFIG" => "/var/www/html/../gitweb.conf")\n'
        + where(
            '$HTTP["url"] =~ "^/cgit(/|$)"',
            'alias.url = ("/cgit" => "/usr/lib/cgit/cgit.cgi")\n'
            'cgi.assign = ("cgit.cgi" => "")\n@MAP cgit.cgi@',
        )
        + where(
            '$HTTP["url"] =~ "^/gitweb/"',
            'alias.url = ("/gitweb/" => "/usr/share/gitweb/")\nindex-file.names = ("index.cgi")\n'
            'cgi.assign = (".cgi" => "")\n@MAP .cgi@',
        )
        + MOD_AUTH
        + login("/cgit/"),
        [
            locked("/cgit/repo/tree/README", shows="Hello"),
            Ask("/gitweb/?p=repo;a=tree", shows="README"),
            static("/gitweb/static/gitweb.css"),
        ],
        "[app cgit]\ncgi = /usr/lib/cgit/cgit.cgi\n[app gitweb]\ncgi = /usr/share/gitweb",
        ways=BY_HAND,
        options={"debian": True},
    ),
    Setup(
        "Debian's man2html and awstats",
        DEBIANS_CGI_BIN
        + 'server.modules += ("mod_setenv")\n'
        + 'setenv.set-environment = ("AWSTATS_ENABLE_CONFIG_DIR" => "/var/www/html")\n'
        + MOD_AUTH
        + login("/cgi-bin/awstats.pl"),
        [
            Ask("/cgi-bin/man/man2html?query=man2html", shows="format a manual page"),
            locked(
                "/cgi-bin/awstats.pl?configdir=/var/www/html&framename=mainright", shows="Visits"
            ),
        ],
        options={"debian": True},
    ),
    Setup(
        "Debian's DokuWiki",
        PHP + 'include "/etc/dokuwiki/lighttpd.conf"',
        [
            Ask("/dokuwiki/doku.php?id=start", shows="Welcome to the test"),
            Ask("/dokuwiki/bin/indexer.php", 403),
        ],
        "[app php]\nfastcgi = @FPM@",
        ways=BY_HAND,
        options={"debian": True},
    ),
]
