"""
How the peers are tuned. Unlike fcgilimit, each is told what the site can take.

Both leave static files alone, and limit each address as well as the whole app.
"""


def limit_req(capacity):
    """
    For the http block and the app's location. nginx's page on ngx_http_limit_req_module pairs a
    zone for each address with one for the server. That one passes nine tenths of the measured
    capacity, and holds back a second's worth more.
    """
    rate = max(round(0.9 * capacity), 1)
    return ("limit_req_zone $binary_remote_addr zone=perip:10m rate=10r/s;\n"
            f"limit_req_zone $server_name zone=perserver:1m rate={rate}r/s;\n",
            "limit_req zone=perip burst=20 nodelay;\n"
            f"limit_req zone=perserver burst={rate} delay={max(rate // 4, 1)};\n")


# HAProxy's pages on overload protection send a server no more than it can run, and queue the rest
# for a limited time. That time is short here, so that a page which gets through is still in time.
HAPROXY = """
global
    maxconn 8000
defaults
    mode http
    option abortonclose
    timeout connect 5s
    timeout client 50s
    timeout server 50s
    timeout queue 3s
frontend site
    bind 127.0.0.1:{port}
    stick-table type ip size 1m expire 30s store http_req_rate(10s)
    http-request track-sc0 src
    http-request deny deny_status 429 if {{ sc_http_req_rate(0) gt 100 }}
    use_backend files if {{ path_beg /static/ }}
    default_backend app
backend files
    server nginx 127.0.0.1:{behind}
backend app
    server nginx 127.0.0.1:{behind} maxconn {workers}
"""
