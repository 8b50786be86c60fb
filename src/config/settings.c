#include "config/settings.h"

#include "config/value.h"

#define SERVER(name, parser, member)                                                               \
    name, parser, .section = SECTION_SERVER, .offset = offsetof(struct server_settings, member)
#define STORE(member, parser)                                                                      \
    #member, parser, .section = SECTION_STORE, .offset = offsetof(struct store_settings, member)
#define APP(member, parser)                                                                        \
    #member, parser, .section = SECTION_APP, .offset = offsetof(struct app, member)
#define LIMIT(name, parser, member)                                                                \
    name, parser, .section = SECTION_LIMIT, .offset = offsetof(struct limit, member)
#define PLAN(member, parser)                                                                       \
    #member, parser, .section = SECTION_PLAN, .offset = offsetof(struct plan, member)
#define POSITION_IN(type, member) .position_offset = offsetof(struct type, member)
#define RANGE(from, to)           .lowest = (from), .highest = (to)

const struct setting settings[] = {
    {SERVER("trusted_proxies", parse_networks, proxies.trusted), .repeats = true},
    {SERVER("forwarded_header", parse_header_name, proxies.param), .preset = "X-Forwarded-For"},
    {SERVER("exempt", parse_networks, exempt), .repeats = true},
    {SERVER("ipv6_prefix", parse_number, ipv6_prefix), .preset = "64", RANGE(16, 128)},
    {SERVER("headers", parse_header_styles, headers), .repeats = true},
    {SERVER("docs_url", parse_string, docs_url)},
    {SERVER("refusal_json", parse_template, refusal_json)},
    {SERVER("refusal_html", parse_template, refusal_html)},
    {SERVER("threads", parse_number, threads), .preset = "4096", RANGE(1, 4096)},
    {SERVER("max_waiting", parse_number, max_waiting), .preset = "1024", RANGE(0, 1024)},
    {SERVER("spool", parse_number, spool), .preset = "4GB", RANGE(0, 1000000000000000)},
    {SERVER("client_timeout", parse_duration, client_timeout), .preset = "5min", RANGE(100, DAY)},
    {SERVER("waiting_page", parse_switch, waiting_page), .preset = "yes"},
    {SERVER("verify_engines", parse_choice, verify_engines), .preset = "under-pressure",
     .choices = verify_engines_names, POSITION_IN(server_settings, verify_engines_position)},

    {STORE(path, parse_path), .preset = STATE_FOLDER "/state.db",
     POSITION_IN(store_settings, position)},
    {STORE(on_error, parse_choice), .choices = on_error_names, .preset = "local"},
    {STORE(timeout, parse_duration), .preset = "1s", RANGE(10, MINUTE)},
    {STORE(max_clients, parse_number), .preset = "1000000", RANGE(1, 1000000000)},
    {STORE(redis, parse_redis), .secret = true},

    {APP(cgi, parse_path), POSITION_IN(app, position)},
    {APP(fastcgi, parse_string), POSITION_IN(app, position)},
    {APP(scripts, parse_scripts), .repeats = true},
    {APP(interpreter, parse_interpreter), .repeats = true},
    {APP(match, parse_pattern), .repeats = true},
    {APP(env, parse_env), .repeats = true, .secret = true},
    {APP(timeout, parse_duration), .preset = "5min", RANGE(1, 3 * WEEK)},
    {APP(max_time, parse_duration), .preset = "1h", RANGE(1, 3 * WEEK)},

    {LIMIT("program", parse_glob, program)},
    {LIMIT("match", parse_pattern, match), .repeats = true},
    {LIMIT("except", parse_pattern, except), .repeats = true},
    {LIMIT("instead_of", parse_words, instead_of), .repeats = true,
     POSITION_IN(limit, instead_of_position)},
    {LIMIT("per", parse_per, per), .repeats = true},
    {LIMIT("rate", parse_rate, allowances), .by_plan = true},
    {LIMIT("burst", parse_burst, allowances), .by_plan = true, RANGE(1, RATE_AMOUNT_MAX)},
    {LIMIT("algorithm", parse_choice, algorithm), .choices = algorithm_names,
     .preset = "sliding-log"},
    {LIMIT("cost", parse_cost, costs), .repeats = true},
    {LIMIT("unit", parse_choice, unit), .choices = unit_names, .preset = "requests",
     POSITION_IN(limit, unit_position)},
    {LIMIT("refund", parse_response_tests, refund), .repeats = true},
    {LIMIT("concurrent", parse_concurrent, concurrent), RANGE(1, 1024)},
    {LIMIT("queue", parse_number, queue), .preset = "10", RANGE(0, RATE_AMOUNT_MAX)},
    {LIMIT("wait", parse_duration, wait), .preset = "10s", RANGE(0, HOUR)},
    {LIMIT("ban", parse_ban, ban)},
    {LIMIT("values_per_address", parse_number, values_per_address), .preset = "10",
     RANGE(1, 1000000)},
    {LIMIT("status", parse_status, status)},
    {LIMIT("dry_run", parse_switch, dry_run), .preset = "no"},
    {LIMIT("on_error", parse_choice, on_error), .choices = on_error_names},

    {PLAN(program, parse_glob)},
    {PLAN(addresses, parse_networks), .repeats = true},
    {PLAN(users, parse_words), .repeats = true},
    {PLAN(hosts, parse_hosts), .repeats = true, POSITION_IN(plan, hosts_position)},
    {PLAN(cookie, parse_duration), RANGE(SECOND, 400 * DAY)},
    {PLAN(grant, parse_response_tests), .repeats = true},
    {},
};

static_assert(COUNT_OF(settings) <= SETTINGS_MAX, "the loader keeps a line for each setting");
static_assert(sizeof(enum unit) == sizeof(int), "parse_choice sets an enum as an int");

const char *const algorithm_names[] = {"sliding-log",  "fixed-window", "sliding-counter",
                                       "token-bucket", "leaky-bucket", nullptr};
const char *const unit_names[] = {"requests", "cpu-ms", "time-ms", "bytes", "reported", nullptr};
const char *const per_names[] = {"client", "ip",     "net", "user",  "fingerprint", "all",
                                 "header", "cookie", "env", "param", nullptr};
const char *const on_error_names[] = {"local", "allow", "deny", nullptr};
const char *const verify_engines_names[] = {"under-pressure", "always", "no", nullptr};
