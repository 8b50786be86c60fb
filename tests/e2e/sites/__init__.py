"""Sites that work without fcgilimit, each with the change that the manual asks for.

A config is the bare site's, but for these marks:

    @HERE@           Apache: where the manual's Include goes
    @INSTEAD@        Apache: where it follows a "SetHandler cgi-script"
    @MAX_BODY@       Apache: where mod_proxy_fcgi needs a LimitRequestBody of 1000 repeated
    @MAP .a .b@      lighttpd: where those keys of a cgi.assign are handed over
    @CGI@, @PHP@     the socket of fcgiwrap or PHP-FPM, and then of fcgilimit
    @APP name@       nginx and Apache: where the server names the app
"""
import dataclasses


@dataclasses.dataclass
class Ask:
    """A request, and its status on the bare site for a stranger and for ann, who logs in."""

    url: str
    stranger: int = 200
    ann: int = None
    limited: bool = True  # whether a 200 comes through fcgilimit
    needs: str = ""  # the snippet without which it does not
    body: bytes = None
    headers: dict = dataclasses.field(default_factory=dict)
    client: int = 1
    shows: str = ""  # a text that a 200 must have


def static(url, *statuses, **options):
    return Ask(url, *statuses, limited=False, **options)


def locked(url, **options):
    return Ask(url, 401, 200, **options)


@dataclasses.dataclass
class Setup:
    name: str
    config: str
    asks: list
    apps: str = ""  # a file for fcgilimit.d
    files: dict = dataclasses.field(default_factory=dict)  # beside those that every site has
    ways: list = None  # the snippets that can be its way in, if not the usual ones
    options: dict = dataclasses.field(default_factory=dict)  # of harness.servers.Server
