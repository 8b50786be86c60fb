"""Several hosts, each with a folder of its own, sharing a real Redis."""
import contextlib
import itertools
import signal
import socket
import subprocess
import time

import pytest

from harness.site import address, in_parallel, query, statuses
from harness.system import connect, free_port, need, shifted_clock, until

LIMIT = "[limit a]\nrate = 3/hour\n"


class Redis:
    def __init__(self, site, *options):
        if (
            "without hiredis"
            in site.configure(LIMIT, store="redis = x").run("check", status=None).stderr
        ):
            pytest.skip("built without hiredis")
        self.site, self.port, self.options = site, free_port(), options
        self.setting = f"redis = redis://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.process = self.site.start(
            need("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--save",
            "",
            "--dir",
            self.site.scratch,
            *self.options,
            ready=self.port,
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *command):
        return subprocess.run(
            [need("redis-cli"), "-p", str(self.port), *command],
            check=True,
            capture_output=True,
            text=True,
        ).stdout.split()

    def figure(self, name):
        return int(
            next(line for line in self.ask("INFO", "all") if line.startswith(name))[
                len(name) :
            ].split(",")[0]
        )


@pytest.fixture
def redis(site):
    return Redis(site)


@pytest.fixture
def two_hosts(new_site, redis):
    def start(config, store=""):
        hosts = [new_site().configure(config, store=f"{redis.setting}\n{store}") for _ in range(2)]
        return hosts[0].serve(), hosts[1].serve(env=shifted_clock(hosts[1], "+5"))

    return start


def is_sharing(worker):
    return 'store_up{store="redis"} 1' in worker.ask(FCGILIMIT_MODE="metrics").text


@pytest.mark.parametrize(
    "config",
    [
        "rate = 100/hour",
        "rate = 100/9years\nalgorithm = fixed-window",
        "rate = 100/9years\nalgorithm = sliding-counter",
        "rate = 100/week\nalgorithm = token-bucket",
    ],
)
def test_two_hosts_with_skewed_clocks_allow_exactly_the_limit(redis, two_hosts, config):
    workers = two_hosts(f"[limit a]\n{config}\n[limit b]\nper = all\nrate = 999/hour")
    answers = in_parallel(lambda number: workers[number % 2].ask(), 400, threads=100)
    assert sorted(statuses(answers)) == [200] * 100 + [429] * 300
    waits = [int(worker.ask().headers["Retry-After"]) for worker in workers]
    assert abs(waits[0] - waits[1]) <= 1
    assert redis.figure("cmdstat_evalsha:calls=") < 3 * 400
    assert all(int(redis.ask("PTTL", key)[0]) > 0 for key in redis.ask("KEYS", "*"))


def test_many_processes_on_one_hot_key_all_get_their_turn(site, redis):
    site.configure(
        "[limit a]\nper = all\nrate = 500/hour",
        store=redis.setting + "\non_error = deny\ntimeout = 5s",
    )
    workers = [site.serve() for _ in range(8)]
    answers = in_parallel(lambda number: workers[number % 8].ask(FCGILIMIT_MODE="auth"), 600)
    assert sorted(statuses(answers)) == [200] * 500 + [403] * 100
    assert redis.figure("cmdstat_evalsha:calls=") < 5 * 600


def test_a_long_log_does_not_cross_the_network(redis, two_hosts):
    workers = two_hosts("[limit a]\nrate = 9999/hour")

    def bytes_for(count):
        before = redis.figure("total_net_input_bytes:")
        for number in range(count):
            workers[number % 2].ask(FCGILIMIT_MODE="auth")
        return (redis.figure("total_net_input_bytes:") - before) / count

    early = bytes_for(100)
    bytes_for(1500)
    assert bytes_for(100) < 1.5 * early


def test_bans_resets_refunds_and_cookies_work_across_hosts(redis, two_hosts):
    here, there = two_hosts(LIMIT + "ban = 1day\nrefund = 302\n[plan browser]\ncookie = 1d")
    assert here.statuses(5, "/?do=login", body=b"password=right") == [302] * 5
    assert there.statuses(2) + here.statuses(2) == [200, 200, 200, 429]
    assert int(there.ask().headers["Retry-After"]) > 80_000
    assert [ban["client"] for ban in there.site.json("bans")["automatic"]] == ["192.0.2.1"]
    assert all(int(redis.ask("PTTL", key)[0]) > 0 for key in redis.ask("KEYS", "*"))
    there.site.run("reset", "192.0.2.1")
    cookie = (
        here.ask(query(do="raw", text="Content-Type: text/html||"))
        .headers["Set-Cookie"]
        .split(";")[0]
    )
    assert there.ask("/?do=env", HTTP_COOKIE=cookie).env["RATELIMIT_PLAN"] == "browser"
    assert there.site.plain().remaining == 0


def test_redis_is_killed_and_restarted_under_load(site, redis, two_hosts):
    workers = two_hosts(LIMIT)
    seen, numbers = [], itertools.count()

    def load(worker):
        while None not in seen and len(seen) < 50_000:
            seen.append(worker.ask(ip=address(next(numbers) % 50)).status)

    loads = [site.background.submit(load, worker) for worker in workers * 2]
    until(lambda: len(seen) > 200)
    redis.kill()
    until(lambda: not any(map(is_sharing, workers)))
    assert workers[0].statuses(2) + [workers[0].site.plain().status for _ in range(2)] == [
        200
    ] * 3 + [429]
    redis.start()
    until(lambda: all(map(is_sharing, workers)))
    seen.append(None)
    assert [each.result() for each in loads] and set(seen) == {200, 429, None}
    assert [worker.ask(ip="192.0.2.9").status for worker in workers * 2] == [200] * 3 + [429]


@pytest.mark.parametrize(
    "on_error, expected", [("local", [200] * 3 + [429]), ("allow", [200] * 4), ("deny", [503] * 4)]
)
def test_a_redis_that_hangs_is_waited_for_once(site, redis, on_error, expected):
    worker = site.configure(
        LIMIT, store=f"{redis.setting}\non_error = {on_error}\ntimeout = 2s"
    ).serve()
    assert worker.ask(ip=address(1)).status == 200
    redis.process.send_signal(signal.SIGSTOP)
    first = worker.ask().status
    start = time.monotonic()
    assert [first] + worker.statuses(2) + [site.plain().status] == expected
    assert time.monotonic() - start < 2
    redis.process.send_signal(signal.SIGCONT)
    until(lambda: is_sharing(worker))
    assert site.log.count("Redis is failing") == 1


def test_a_host_that_starts_while_redis_is_down_joins_later(new_site, redis):
    redis.kill()
    workers = [
        new_site().configure("[limit a]\nrate = 9/hour", store=redis.setting).serve()
        for _ in range(2)
    ]
    assert [worker.ask().status for worker in workers] == [200, 200]
    redis.start()
    numbers = itertools.count()

    def count_as_one():
        ip = address(next(numbers))
        return [worker.ask(ip=ip).remaining for worker in workers] == [8, 7]

    until(count_as_one)


def test_a_socket_a_password_and_a_database(site):
    redis = Redis(
        site,
        "--unixsocket",
        site.scratch / "redis.sock",
        "--user",
        "ann",
        "on",
        ">p@ss",
        "~fcgilimit:*",
        "+@all",
    )
    site.configure(LIMIT, store=redis.setting.replace("//", "//ann:p%40ss@") + "/3").run(
        "take", "a", "job"
    )
    assert len(redis.ask("-n", "3", "KEYS", "*")) == 3
    site.configure(LIMIT, store="redis = scratch/redis.sock").run("take", "a", "job")
    assert len(redis.ask("KEYS", "*")) == 3
    site.configure(LIMIT, store=redis.setting.replace("//", "//ann:hush@"))
    said = site.run("status", "--check", status=2).stdout + site.run("check").stdout
    assert "WRONGPASS" in said and "hush" not in said


def test_a_config_with_redis_leaves_another_config_s_counts_alone(site, two_hosts, redis):
    two_hosts(LIMIT)[0].ask(ip=address(1))
    other = site.write("other.ini", site.configure(LIMIT, store=redis.setting).config.read_text())
    before = site.configure(LIMIT).serve()
    assert before.statuses(2) == [200, 200]
    assert site.serve(env={"FCGILIMIT_CONFIG": str(other)}).statuses(4) == [200] * 3 + [429]
    assert (site.serve().ask().status, before.ask().status) == (200, 429)


def relay_to(redis, listener, lose_next_reply):
    """Passes each command on and its reply back, or hangs up in place of the reply."""
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as worker, connect(redis.port) as server:
                while command := worker.recv(65536):
                    server.sendall(command)
                    reply = server.recv(65536)
                    if b"EVALSHA" in command and lose_next_reply and lose_next_reply.pop():
                        break
                    worker.sendall(reply)


def test_a_request_whose_reply_from_redis_is_lost_is_charged_once(site, redis):
    lose_next_reply = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        site.background.submit(relay_to, redis, listener, lose_next_reply)
        store = f"redis = redis://127.0.0.1:{listener.getsockname()[1]}\non_error = deny"
        worker = site.configure("[limit a]\nrate = 9/hour", store=store).serve()
        for remaining in 8, 7, 6:
            lose_next_reply.append(True)
            assert worker.ask().remaining == remaining and not lose_next_reply
        listener.shutdown(socket.SHUT_RDWR)
