"""What a client is told."""
import json
import time

import pytest

from harness.site import query

BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"


def test_the_headers_of_an_allowed_request(serve):
    worker = serve(
        "[limit api]\nrate = 1000/min\ncost = 5\n[limit day]\nrate = 50/day\n"
        "[limit everyone]\nper = all\nrate = 2/hour"
    )
    before = time.time()
    headers = worker.ask().headers
    assert headers["RateLimit-Policy"] == '"api";q=1000;w=60, "day";q=50;w=86400'
    assert headers["RateLimit"].startswith('"api";a=995;w=')
    assert ";c=5;r=995;t=" in headers["RateLimit"] and "everyone" not in headers["RateLimit"]
    assert (headers["X-RateLimit-Limit"], headers["X-RateLimit-Remaining"]) == ("50", "49")
    assert before <= int(headers["X-RateLimit-Reset"]) - 86400 <= time.time() + 1

    redirect = worker.ask(query(do="raw", text="Location: http://example.org/\n\n"))
    assert (redirect.status, redirect.remaining, redirect.headers["RateLimit"]) == (302, 48, None)
    assert '"everyone";a=0' in worker.ask().headers["RateLimit"]


def test_a_refusal(site, serve):
    worker = serve(
        "[server]\ndocs_url = https://example.org/limits\n"
        "[limit short]\nrate = 1/min\n[limit long]\nrate = 1/hour"
    )
    worker.ask()
    refusal = worker.ask()
    wait = int(refusal.headers["Retry-After"])
    assert 3590 <= wait <= 3600
    assert f'"long";a=0;w={wait};c=1;r=0;t={wait}' in refusal.headers["RateLimit"]
    assert refusal.headers["Cache-Control"] == "no-store"
    assert refusal.headers["Content-Type"] == "application/problem+json"
    assert refusal.json == {
        "type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
        "title": "Too many requests",
        "status": 429,
        "detail": "Limited to 1 request per hour. Try again in 1 hour.",
        "violated-policies": ["short", "long"],
        "limit": 1,
        "window": 3600,
        "retry_after": wait,
        "docs": "https://example.org/limits",
    }
    worker.statuses(20)
    assert site.log.count("fcgilimit: refused addr=192.0.2.1 limit=long") == 1
    assert len(site.runs()) == 1
    assert worker.ask(REQUEST_METHOD="HEAD").body == b""


@pytest.mark.parametrize(
    "params, kind",
    [
        ({"HTTP_ACCEPT": BROWSER}, "text/html"),
        ({"HTTP_ACCEPT": "*/*"}, "application/problem+json"),
        ({"HTTP_ACCEPT": "application/json, text/plain, */*"}, "application/problem+json"),
        ({"HTTP_ACCEPT": "text/html;q=0.1, text/plain"}, "text/plain"),
        ({"HTTP_ACCEPT": "*/*", "HTTP_USER_AGENT": "git/2.39.5"}, "text/plain"),
    ],
)
def test_the_body_suits_the_client(serve, params, kind):
    refusal = serve("[limit none]\nrate = 0").ask(**params)
    assert (refusal.status, refusal.headers.get_content_type()) == (403, kind)
    assert "not allowed" in refusal.text and "Retry-After" not in refusal.headers


def test_another_status(serve):
    worker = serve("[limit a]\nrate = 1/min\nstatus = 503")
    worker.ask()
    refusal = worker.ask()
    assert refusal.status == 503 and refusal.json["type"].endswith("#temporary-reduced-capacity")


@pytest.mark.parametrize(
    "styles, ietf, legacy", [("ietf", True, False), ("legacy", False, True), ("none", False, False)]
)
def test_header_styles(serve, styles, ietf, legacy):
    worker = serve(f"[server]\nheaders = {styles}\n[limit a]\nrate = 1/min")
    for answer in worker.ask(), worker.ask():
        assert ("RateLimit" in answer.headers, "X-RateLimit-Limit" in answer.headers) == (
            ietf,
            legacy,
        )
    assert "Retry-After" in answer.headers


@pytest.mark.parametrize(
    "rate, policy",
    [("10/500ms", '"a";q=20;w=1'), ("50MB/hour", '"a";q=50000000;qu="content-bytes";w=3600')],
)
def test_policies_fit_the_header(serve, rate, policy):
    assert serve(f"[limit a]\nrate = {rate}").ask().headers["RateLimit-Policy"] == policy


def test_templates_escape_their_values(site, serve):
    site.write(
        "no.json", '{"error": {"code": {{status}}, "see": "{{docs_url}}", "in": {{retry_after}}}}'
    )
    site.write("no.html", "<p>{{ detail }} <a href='{{docs_url}}'>{{policy}}</a>")
    worker = serve(
        "[server]\nrefusal_json = no.json\nrefusal_html = no.html\n"
        "docs_url = /a?b='<c>'&\\d\n[limit a]\nrate = 1/min"
    )
    worker.ask()
    refusal = worker.ask()
    assert json.loads(refusal.body) == {
        "error": {"code": 429, "see": "/a?b='<c>'&\\d", "in": int(refusal.headers["Retry-After"])}
    }
    assert worker.ask(HTTP_ACCEPT=BROWSER).text.endswith(
        "<a href='/a?b=&#39;&#60;c&#62;&#39;&#38;\\d'>a</a>"
    )
