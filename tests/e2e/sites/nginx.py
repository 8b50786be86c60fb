from . import Ask, Setup, locked, static

WAYS = ["nginx"]
DECIDING = ["nginx-auth"]
PASS = "include fastcgi_params; fastcgi_pass unix:@CGI@;"
# As in the example that comes with Debian's fcgiwrap, and as its manual has it.
NAMED = "root /usr/lib; fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;" + PASS
FOUND = "root /usr/lib;" + PASS
LOGIN = "auth_basic x; auth_basic_user_file /var/www/html/../users;"
PHP = "include /etc/nginx/snippets/fastcgi-php.conf; fastcgi_pass unix:@PHP@;"
SSO = """location = /sso {
    internal;
    if ($http_authorization = "") { return 401; }
    return 204;
}
"""
ASK = "@ASK@"
SHOW = "/cgi-bin/show.cgi"


def location(place, rules):
    return f"location {place} {{ {rules} }}\n"


SETUPS = [
    Setup(
        "the script in SCRIPT_FILENAME",
        location("/cgi-bin/", NAMED),
        [
            Ask(SHOW + "?x=1"),
            Ask(SHOW, body=b"a=1"),
            Ask("/cgi-bin/sub/show.cgi"),
            Ask(SHOW + "/more", 403),
            Ask("/cgi-bin/style.css", 403),
            Ask("/cgi-bin/sub/", 403),
        ],
    ),
    Setup(
        "the script found from DOCUMENT_ROOT",
        location("/cgi-bin/", FOUND + "fastcgi_param PATH_INFO stale;"),
        [
            Ask(SHOW),
            Ask(SHOW + "/"),
            Ask("/cgi-bin/sub/show.cgi/a%20b/c?x=1"),
            Ask("/cgi-bin/odd%20100%25.cgi/more"),
            Ask("/cgi-bin/missing.cgi/more", 403),
            Ask("/cgi-bin/style.css/more", 403),
        ],
    ),
    Setup(
        "a password on one script, by its exact URL",
        location("/cgi-bin/", NAMED) + location("= /cgi-bin/admin.cgi", LOGIN + NAMED),
        [
            Ask(SHOW),
            locked("/cgi-bin/admin.cgi"),
            Ask("/cgi-bin/admin.cgi/", 403),
            Ask("/cgi-bin/admin.cgi/more", 403),
            locked("/cgi-bin/sub/../admin.cgi"),
        ],
    ),
    Setup(
        "a password in a regular expression",
        location("/cgi-bin/", FOUND) + location("~ ^/cgi-bin/admin", LOGIN + FOUND),
        [Ask(SHOW), locked("/cgi-bin/admin.cgi"), locked("/cgi-bin/admin.cgi/more")],
    ),
    Setup(
        "an address or a password, around a nested location",
        location(
            "/", "satisfy any; allow 127.0.0.2; deny all;" + LOGIN + location("/cgi-bin/", FOUND)
        ),
        [locked(SHOW), Ask(SHOW, client=2)],
    ),
    Setup(
        "single sign-on, a body limit and headers of the site's own",
        "auth_request /sso; client_max_body_size 1000; add_header X-Site mine;"
        + SSO
        + location("/cgi-bin/", FOUND),
        [locked(SHOW), Ask(SHOW, 413, body=b"x" * 1001)],
    ),
    Setup(
        "params that come twice",
        location(
            "/tool/",
            "fastcgi_param SCRIPT_FILENAME /usr/lib/cgi-bin/show.cgi; include fastcgi.conf;"
            "fastcgi_param SCRIPT_NAME /tool; fastcgi_param NO_BUFFERING 1;"
            "fastcgi_pass unix:@CGI@;",
        ),
        [Ask("/tool/page?x=1")],
    ),
    Setup(
        "virtual hosts",
        location("/cgi-bin/", FOUND),
        [
            Ask(SHOW),
            Ask(SHOW, 404, headers={"Host": "a.test"}),
            Ask("/show.cgi", headers={"Host": "a.test"}),
            locked("/uploads/show.cgi", headers={"Host": "a.test"}),
        ],
        "[app www]\ncgi = /var/www/html/app",
        options={
            "http": "server { listen 127.0.0.1:@PORT@; server_name a.test; root /var/www/html/app;"
            + location("~ ^/[^/]*\\.cgi", PASS)
            + location("/uploads/", LOGIN + PASS)
            + "}"
        },
    ),
    Setup(
        "PHP beside CGI, with only fastcgi_pass changed",
        location("^~ /cgi-bin/", FOUND)
        + location("~ \\.php(/|$)", PHP + location("~ admin", LOGIN + PHP)),
        [
            Ask(SHOW + "/tree/index.php", shows="show.cgi"),
            Ask("/cgi-bin/show.php", 403),
            Ask("/php/show.php/more?x=1"),
            Ask("/php/show.php", body=b"a=1"),
            locked("/php/admin.php"),
            Ask("/php/missing.php", 404),
            static("/app/style.css"),
        ],
        "[app php]\nfastcgi = @FPM@",
    ),
    Setup(
        "PHP and CGI in one folder",
        location("~ \\.php$", PHP + "@APP php@") + location("~ \\.cgi", PASS),
        [Ask("/app/show.php"), Ask("/app/show.cgi/x.php/"), Ask("/app/show.cgi")],
        "[app php]\nfastcgi = @FPM@\n[app www]\ncgi = /var/www/html/app",
    ),
    Setup(
        "deciding only, under single sign-on",
        "auth_request /sso; add_header X-Site mine; error_page 404 /page.html;"
        + SSO
        + location("/app/", ASK + location("~ \\.php$", ASK + PHP.replace("@PHP@", "@FPM@"))),
        [
            static("/app/style.css", 401, 200),
            static("/app/show.php?x=%2F", 401, 200, body=b"a=1"),
            Ask("/app/missing", 401, 404),
        ],
        ways=DECIDING,
    ),
    Setup(
        "deciding only, with an address or a password",
        "client_max_body_size 1000;"
        + location("/app/", ASK + "satisfy any; allow 127.0.0.2; deny all;" + LOGIN)
        + location("/php/", "auth_request /sso;" + location("/php/show", ASK))
        + SSO,
        [
            static("/app/style.css", 401, 200),
            static("/app/style.css", client=2),
            Ask("/app/style.css", 413, body=b"x" * 1001),
            static("/php/show.cgi", 401, 200),
        ],
        ways=DECIDING,
    ),
    Setup(
        "deciding only, with rewrites for the whole server",
        "rewrite ^/(.*)$ /app/$1; if (!-e $request_filename) { rewrite ^ /page.html last; }"
        + location("/", ASK),
        [static("/style.css", shows="p {}"), static("/missing", shows="A page")],
        ways=DECIDING,
    ),
    Setup(
        "deciding only, with an error page that leads to the app",
        location("/app/", ASK + "error_page 404 = @app;")
        + location("@app", "rewrite ^ /page.html break;"),
        [static("/app/missing", shows="A page")],
        ways=DECIDING,
    ),
    Setup(
        "Debian's cgit and gitweb",
        location(
            "/cgit/",
            "fastcgi_param SCRIPT_FILENAME /usr/lib/cgit/cgit.cgi;"
            "fastcgi_split_path_info ^(/cgit)(/.*); fastcgi_param PATH_INFO $fastcgi_path_info;"
            "fastcgi_param CGIT_CONFIG /var/www/html/../cgitrc;" + LOGIN + PASS,
        )
        + location("/gitweb/", "root /usr/share; index index.cgi;")
        + location(
            "= /gitweb/index.cgi",
            "root /usr/share; fastcgi_param GITWEB_CONFIG /var/www/html/../gitweb.conf;" + PASS,
        )
        + location("/cgi-bin/", FOUND),
        [
            locked("/cgit/repo/tree/README", shows="Hello"),
            Ask("/cgit/repo/tree/index.php", 401, 404),
            Ask("/cgi-bin/x/repo/", 403),
            Ask("/gitweb/?p=repo;a=tree", shows="README"),
            static("/gitweb/static/gitweb.css"),
        ],
        "[app cgit]\ncgi = /usr/lib/cgit/cgit.cgi\n"
        "[app gitweb]\ncgi = /usr/share/gitweb/gitweb.cgi\n"
        "[app php]\nmatch = /**/*.php\nfastcgi = @FPM@",
        options={"debian": True},
    ),
    Setup(
        "Debian's man2html and awstats",
        location("/cgi-bin/", NAMED)
        + location(
            "/cgi-bin/awstats.pl",
            "fastcgi_param AWSTATS_ENABLE_CONFIG_DIR /var/www/html;" + LOGIN + NAMED,
        ),
        [
            Ask("/cgi-bin/man/man2html?query=man2html", shows="format a manual page"),
            Ask("/cgi-bin/man/man2html?man2html"),
            locked(
                "/cgi-bin/awstats.pl?configdir=/var/www/html&framename=mainright", shows="Visits"
            ),
        ],
        options={"debian": True},
    ),
    Setup(
        "Debian's DokuWiki",
        location(
            "/dokuwiki/",
            "root /usr/share;" + location("~ /bin/", "deny all;") + location("~ \\.php$", PHP),
        ),
        [
            Ask("/dokuwiki/doku.php?id=start", shows="Welcome to the test"),
            Ask("/dokuwiki/bin/indexer.php", 403),
        ],
        "[app wiki]\nfastcgi = @FPM@\nscripts = /usr/share/dokuwiki",
        options={"debian": True},
    ),
]
