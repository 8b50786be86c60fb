from . import Ask, Setup, locked, static

SERVICE, FCGID, BOTH = "apache-proxy-fcgi", "apache-fcgid", "apache-fcgid apache-proxy-fcgi"
WAYS = [SERVICE, FCGID, BOTH]
PROXY_ONLY = [SERVICE, BOTH]
CGI_BIN = "Include /etc/apache2/conf-available/serve-cgi-bin.conf\n"
ALIAS = "ScriptAlias /cgi-bin/ /usr/lib/cgi-bin/\n"
LOGIN = "AuthType Basic\nAuthName x\nAuthUserFile /var/www/html/../users\nRequire valid-user\n"
PHP = """
<FilesMatch "\\.php$">
    SetHandler "proxy:unix:@PHP@"
    @APP php@
</FilesMatch>
"""
OWN_PHP = '<FilesMatch "\\.php$">\nSetHandler "proxy:unix:@FPM@|fcgi://localhost"\n</FilesMatch>\n'
PHP_APP = "[app php]\nfastcgi = @FPM@"
WWW_APP = "[app www]\ncgi = /var/www/html/app"
SHOW = "/cgi-bin/show.cgi"
AROUND_ADMIN = [Ask(SHOW), locked("/cgi-bin/admin.cgi"), locked("/cgi-bin/admin.cgi/more")]


def within(section, rules=LOGIN):
    return f"<{section}>\n{rules}\n</{section.split()[0]}>\n"


def by_option(url, **options):
    """A program that runs by Options ExecCGI, which only mod_fcgid can be trusted with."""
    return Ask(url, needs=FCGID, **options)


SETUPS = [
    Setup(
        "a plain cgi-bin",
        ALIAS + "SetEnv COLOUR green",
        [
            Ask(SHOW + "/a%20b//c?x=1"),
            Ask(SHOW + "?two+words%3B+$x"),
            Ask(SHOW, body=b"a=1"),
            Ask(SHOW, headers={"Authorization": "Bearer secret", "Proxy": "http://192.0.2.1"}),
            Ask("/cgi-bin/sub/show.cgi/more"),
            Ask("/cgi-bin/odd%20100%25.cgi"),
            Ask("/cgi-bin/missing.cgi", 404),
            Ask("/cgi-bin/sub/", 403),
            Ask("/cgi-bin/style.css", 500),
        ],
    ),
    Setup("no CGI at all", "", [Ask(SHOW, 404), static("/page.html")]),
    Setup(
        "a password on the folder, loaded before ours",
        "",
        [locked(SHOW), locked("/cgi-bin/sub/show.cgi")],
        options={"first": ALIAS + within("Directory /usr/lib/cgi-bin")},
    ),
    Setup("a password in Files", ALIAS + within("Files admin.cgi"), AROUND_ADMIN),
    Setup("a password in Location", ALIAS + within("Location /cgi-bin/admin.cgi"), AROUND_ADMIN),
    Setup(
        "a password in If",
        ALIAS + within('If "%{QUERY_STRING} =~ /edit/"'),
        [Ask(SHOW), locked(SHOW + "?do=edit")],
    ),
    Setup(
        "a password for POST only",
        ALIAS + within("Directory /usr/lib/cgi-bin", within("LimitExcept GET")),
        [Ask(SHOW), locked(SHOW, body=b"a=1")],
    ),
    Setup(
        "a password and rewrites in htaccess",
        ALIAS + within("Directory /usr/lib/cgi-bin", "AllowOverride All\nOptions FollowSymLinks"),
        [Ask(SHOW), locked("/cgi-bin/sub/show.cgi"), locked("/cgi-bin/sub/pretty")],
        files={
            "cgi-bin/sub/.htaccess": LOGIN
            + "RewriteEngine On\nRewriteRule ^pretty$ /cgi-bin/sub/show.cgi?page=1 [L]"
        },
    ),
    Setup(
        "a password that the scripts were given before",
        ALIAS + within("Directory /usr/lib/cgi-bin", LOGIN + "CGIPassAuth On"),
        [locked(SHOW, shows="HTTP_AUTHORIZATION=Basic")],
    ),
    Setup(
        "an address or a password",
        ALIAS + within("Directory /usr/lib/cgi-bin", LOGIN + "Require ip 127.0.0.2"),
        [locked(SHOW), Ask(SHOW, client=2)],
    ),
    Setup(
        "address rules in the old words",
        ALIAS + within("Directory /usr/lib/cgi-bin", "Order deny,allow\nDeny from 127.0.0.3"),
        [Ask(SHOW), Ask(SHOW, 403, client=3)],
    ),
    Setup(
        "single sign-on by a form and a session",
        ALIAS
        + within(
            "Location /cgi-bin/",
            """AuthType form
            AuthName x
            AuthUserFile /var/www/html/../users
            Session On
            SessionCookieName sso path=/
            AuthFormLoginRequiredLocation /page.html
            Require valid-user""",
        ),
        [Ask(SHOW, 302), Ask(SHOW, headers={"Cookie": "sso=x-user=ann&x-pw=secret"}, shows="=ann")],
        options={"modules": ["request", "session", "session_cookie", "auth_form"]},
    ),
    Setup(
        "virtual hosts",
        within("VirtualHost *:@PORT@", "ServerName example.org\n" + ALIAS)
        + within("VirtualHost *:@PORT@", "ServerName none.test")
        + within("VirtualHost *:@PORT@", "ServerName shut.test\n" + ALIAS + within("Location /"))
        + within(
            "VirtualHost *:@PORT@",
            "ServerName own.test\nScriptAlias /cgi-bin/ /var/www/html/app/\n"
            + within("Directory /var/www/html/app", "@HERE@"),
        )
        + within(
            "VirtualHost *:@PORT@", "ServerName left.test\nScriptAlias /cgi-bin/ /var/www/html/php/"
        ),
        [
            Ask(SHOW),
            Ask(SHOW, 404, headers={"Host": "none.test"}),
            locked(SHOW, headers={"Host": "shut.test"}),
            Ask(SHOW, headers={"Host": "own.test"}, shows="/app/show.cgi"),
            static(SHOW, headers={"Host": "left.test"}, shows="/php/show.cgi"),
        ],
        WWW_APP,
    ),
    Setup(
        "static files and PHP among the scripts",
        ALIAS
        + OWN_PHP
        + "AddHandler default-handler .css\n"
        + within("Directory /usr/lib/cgi-bin/sub", "SetHandler default-handler"),
        [
            Ask(SHOW),
            static("/cgi-bin/style.css"),
            static("/cgi-bin/executable.css"),
            static("/cgi-bin/sub/show.cgi", shows="#!/usr/bin/perl"),
            static("/cgi-bin/show.php", shows="(user)"),
            static("/cgi-bin/executable.php", shows="(user)"),
        ],
    ),
    Setup(
        "AddHandler, with a folder of uploads",
        within("Directory /var/www/html", "Options +ExecCGI\nAddHandler cgi-script .cgi")
        + within("Directory /var/www/html/app", "DirectoryIndex show.cgi\n@HERE@")
        + within("Directory /var/www/html/app/uploads", "Options -ExecCGI")
        + within("Files off.cgi", "Options -ExecCGI"),
        [
            by_option("/app/show.cgi/more"),
            by_option("/app/"),
            by_option("/app/sub/show.cgi"),
            Ask("/app/off.cgi", 403),
            Ask("/app/missing.cgi", 404),
            static("/app/style.css"),
            static("/app/executable.css"),
            Ask("/app/uploads/show.cgi", 403),
        ],
        WWW_APP,
    ),
    Setup(
        "SetHandler",
        within("Directory /var/www/html/app", "Options ExecCGI\nSetHandler cgi-script\n@INSTEAD@")
        + within("Directory /var/www/html/app", "@HERE@")
        + within("Files *.css", "SetHandler default-handler")
        + within("Directory /var/www/html/app/uploads", "Options None"),
        [
            by_option("/app/show.cgi"),
            static("/app/executable.css"),
            Ask("/app/uploads/show.cgi", 403),
            Ask("/app/uploads/show.fcgi", 403),
        ],
        WWW_APP,
    ),
    Setup(
        "SetHandler in htaccess files",
        ALIAS
        + within("Directory /usr/lib/cgi-bin", "AllowOverride All")
        + within("Directory /var/www/html/app", "AllowOverride All\n@HERE@")
        + within("Directory /var/www/html/php", "AllowOverride All"),
        [
            Ask(SHOW),
            by_option("/app/show.cgi"),
            Ask("/app/uploads/show.cgi", 403),
            static("/php/show.cgi", shows="(user)"),
        ],
        WWW_APP,
        files={
            "cgi-bin/.htaccess": "SetHandler cgi-script\n@INSTEAD@",
            "www/app/.htaccess": "Options ExecCGI\nSetHandler cgi-script\n@INSTEAD@",
            "www/app/uploads/.htaccess": "Options None",
            "www/php/.htaccess": "Options ExecCGI\nSetHandler cgi-script\n@INSTEAD@",
        },
    ),
    Setup(
        "plain aliases into cgi-bin, with and without ExecCGI",
        "AddHandler cgi-script .cgi\nAlias /source /usr/lib/cgi-bin\n"
        + within("Directory /usr/lib/cgi-bin", "Options -ExecCGI")
        + within("Directory /usr/lib/cgi-bin/sub", "Options +ExecCGI"),
        [Ask("/source/show.cgi", 403), by_option("/source/sub/show.cgi")],
    ),
    Setup(
        "a front controller by FallbackResource",
        within(
            "Directory /var/www/html/app",
            "Options ExecCGI\nAddHandler cgi-script .cgi\nFallbackResource /app/show.cgi\n@HERE@",
        ),
        [by_option("/app/some/page"), by_option("/app/a", body=b"a=1"), static("/app/style.css")],
        WWW_APP,
    ),
    Setup(
        "settings that are meant for a proxied app",
        ALIAS + "ProxyErrorOverride On\nProxyTimeout 1",
        [Ask("/cgi-bin/late.cgi", 404)],
        files={"cgi-bin/late.cgi": "#!/bin/sh\nsleep 1.2\nprintf 'Status: 404\\n\\nMine'"},
        ways=[SERVICE],
    ),
    Setup(
        "one program, with a password on its URL",
        ALIAS
        + "ScriptAlias /code/ /var/www/html/app/show.cgi/\n"
        + within("Location /code/")
        + within("Directory /var/www/html/app", "@HERE@"),
        [locked("/code/r.git/"), Ask("/cgi-bin/x/r.git/", 404), Ask(SHOW, shows="cgi-bin/show")],
        "[app code]\ncgi = /var/www/html/app/show.cgi",
    ),
    Setup(
        "a second alias to a folder without ExecCGI, as nagios has",
        ALIAS
        + "ScriptAlias /tool/cgi-bin /usr/lib/cgi-bin/sub\n"
        + within("DirectoryMatch (/usr/lib/cgi-bin/sub)", "Options FollowSymLinks"),
        [Ask("/tool/cgi-bin/show.cgi"), Ask("/cgi-bin/sub/show.cgi")],
    ),
    Setup(
        "a body limit and headers of the site's own",
        ALIAS
        + within(
            "Directory /usr/lib/cgi-bin",
            "LimitRequestBody 1000\n@MAX_BODY@\nHeader set X-Site mine",
        ),
        [Ask(SHOW, body=b"x" * 1000), Ask(SHOW, 413, body=b"x" * 1001)],
    ),
    Setup(
        "rewrites, an error page and an interpreter by Action",
        ALIAS
        + """RewriteEngine On
        RewriteRule ^/wiki/(.*) /cgi-bin/show.cgi/$1?from=wiki [PT]
        RewriteRule ^/cgi-bin/admin - [F]
        ErrorDocument 404 /cgi-bin/show.cgi
        AddHandler styled .css
        Action styled /cgi-bin/show.cgi""",
        [
            Ask("/wiki/Start"),
            Ask("/cgi-bin/admin.cgi", 403),
            Ask("/missing", 404),
            Ask("/app/style.css", shows="REDIRECT_HANDLER=styled"),
        ],
    ),
    Setup(
        "programs in a home folder",
        "UserDir /var/www/html/../home/*\n"
        + within("Directory /var/www/html/../home", "Options ExecCGI\nAddHandler cgi-script .cgi")
        + within("Location /", "@HERE@"),
        [static("/~ann/page.html")],
        files={"home/ann/page.html": "mine"},
        options={"modules": ["userdir"]},
    ),
    Setup(
        "PHP-FPM beside CGI",
        ALIAS + PHP + within("Location /php/admin.php"),
        [
            Ask(SHOW + "/tree/index.php", shows="show.cgi"),
            Ask("/php/show.php/more?x=1"),
            Ask("/php/show.php", body=b"a=1"),
            Ask("/cgi-bin/show.php", shows="(user)"),
            locked("/php/admin.php"),
            Ask("/php/missing.php", 404),
        ],
        PHP_APP,
        ways=PROXY_ONLY,
    ),
    Setup(
        "Debian's cgit and gitweb",
        CGI_BIN
        + "Include /etc/apache2/conf-available/cgit.conf\n"
        + "Include /etc/apache2/conf-available/gitweb.conf\n"
        + "SetEnv CGIT_CONFIG /var/www/html/../cgitrc\n"
        + "SetEnv GITWEB_CONFIG /var/www/html/../gitweb.conf\n"
        + "DirectoryIndex index.cgi\n"
        + within("Location /cgit/repo/log")
        + within("Directory /usr/lib/cgit", "@HERE@")
        + within("Directory /usr/share/gitweb", "@HERE@"),
        [
            Ask("/cgit/repo/tree/README", shows="Hello"),
            locked("/cgit/repo/log/", shows="Add README"),
            Ask("/cgi-bin/cgit.cgi/repo/log/", 404),
            static("/cgit-css/cgit.css"),
            by_option("/gitweb/?p=repo;a=tree", shows="README"),
            Ask("/cgi-bin/gitweb.cgi?p=repo;a=tree", shows="README"),
            static("/gitweb/static/gitweb.css"),
        ],
        "[app cgit]\ncgi = /usr/lib/cgit/cgit.cgi\n[app gitweb]\ncgi = /usr/share/gitweb",
        options={"debian": True},
    ),
    Setup(
        "Debian's man2html and awstats",
        CGI_BIN
        + "Include /etc/apache2/conf-available/man2html.conf\n"
        + "SetEnv AWSTATS_ENABLE_CONFIG_DIR /var/www/html\n"
        + within("Files awstats.pl"),
        [
            Ask("/cgi-bin/man/man2html?man2html", shows="format a manual page"),
            Ask("/cgi-bin/man/man2html?1+man2html", shows="format a manual page"),
            locked(
                "/cgi-bin/awstats.pl?configdir=/var/www/html&framename=mainright", shows="Visits"
            ),
        ],
        options={"debian": True},
    ),
    Setup(
        "Debian's DokuWiki",
        "Include /etc/dokuwiki/apache.conf\nDirectoryIndex index.php\n" + PHP,
        [
            Ask("/dokuwiki/doku.php?id=start", shows="Welcome to the test"),
            Ask("/dokuwiki/", 302),
            Ask("/dokuwiki/doku.php?id=start", 403, client=2),
            Ask("/dokuwiki/bin/indexer.php", 403),
        ],
        PHP_APP,
        ways=PROXY_ONLY,
        options={"debian": True},
    ),
]
