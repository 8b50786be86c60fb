/*
 * The configuration. Once loaded it is valid, and never changes. Whether it is valid depends on the
 * text of its files alone, so that a saved copy loads whatever the state of the host.
 */
#pragma once

#include "config/sources.h"
#include "rate/rate.h"
#include "request/origin.h"
#include "request/pattern.h"
#include "request/response.h"
#include "util/endpoint.h"

enum { NAME_SIZE_MAX = 32, PER_PARTS_MAX = 4 };

#define PLAN_ANONYMOUS "anonymous"
#define PLAN_USER      "user"

/* Where something was written, for a message. */
struct position {
    const char *file;
    int line;
};

enum on_error { ON_ERROR_LOCAL, ON_ERROR_ALLOW, ON_ERROR_DENY };
enum verify_engines { VERIFY_UNDER_PRESSURE, VERIFY_ALWAYS, VERIFY_NEVER };

/* The numbers of these two are part of every stored id. */
enum unit { UNIT_REQUESTS, UNIT_CPU_MS, UNIT_TIME_MS, UNIT_BYTES, UNIT_REPORTED };
enum per_kind {
    PER_CLIENT,
    PER_IP,
    PER_NET,
    PER_USER,
    PER_FINGERPRINT,
    PER_ALL,
    PER_HEADER,
    PER_COOKIE,
    PER_ENV,
    PER_PARAM,
};

extern const char *const algorithm_names[];
extern const char *const unit_names[];
extern const char *const per_names[];
extern const char *const on_error_names[];
extern const char *const verify_engines_names[];

struct per_part {
    enum per_kind kind;
    const char *text; /* as it was written */
    const char *name; /* of the param, cookie or field */
};

NAMED_LIST(per, struct per_part);

/* What a limit gives to one plan, or with no plan, to the rest. */
struct allowance {
    const char *plan;
    struct rate rate;
    bool has_rate;
    bool has_burst;
    bool in_bytes;            /* it was written with a size, as in 50MB/hour */
    struct position position; /* of its rate, else of its burst */
};

NAMED_LIST(allowances, struct allowance);

struct costs {
    struct cost {
        int64_t amount;
        struct pattern pattern;
    } *items;
    size_t count;
    int64_t rest;
    bool has_rest;
};

struct ban_rule {
    int64_t duration; /* 0 for no bans */
    int64_t after;
};

struct limit {
    const char *name;
    struct position position; /* of its title */
    const char *program;      /* a glob, or nullptr for any */
    struct patterns match;
    struct patterns except;
    struct strings instead_of;
    struct position instead_of_position;
    struct per per;
    struct allowances allowances; /* the first is for the rest */
    enum algorithm algorithm;
    struct costs costs;
    enum unit unit;
    struct position unit_position;
    struct response_tests refund;
    int64_t concurrent; /* 0 for no cap */
    bool is_auto;       /* then `concurrent` is only the most that it could come to */
    int64_t queue;
    int64_t wait;
    struct ban_rule ban;
    int64_t values_per_address;
    int status; /* 0 to choose by the rate */
    bool dry_run;
    enum on_error on_error;
    bool has_on_error;

    uint64_t name_id;
    uint64_t host_id; /* in the host's memory, where another config may have a limit of this name */
    uint64_t identity; /* of its name, unit and `per` */
    bool inventable;   /* a client can make up what it is counted by */
    int64_t slot_queue;
    struct {
        struct stand_in {
            const struct limit *limit;
        } *items;
        size_t count;
    } stand_ins; /* the limits whose `instead_of` names this one */
};

struct interpreter {
    const char *suffix;
    const char *program;
    struct position position;
};

NAMED_LIST(interpreters, struct interpreter);

struct app {
    const char *name;
    const char *cgi;
    struct interpreters interpreter;
    const char *fastcgi;
    struct endpoint endpoint; /* as endpoint_parse leaves it */
    struct strings scripts;   /* globs */
    struct patterns match;
    struct strings env;
    int64_t timeout;
    int64_t max_time;
    struct position position; /* of `cgi` or `fastcgi` */
};

struct plan {
    const char *name;
    const char *program; /* a glob, or nullptr for any */
    struct network_set addresses;
    struct strings users;
    struct strings hosts; /* domains, in lower case */
    struct position hosts_position;
    int64_t cookie; /* its lifetime, or 0 */
    struct response_tests grant;
};

enum header_style { HEADERS_IETF = 1, HEADERS_LEGACY = 2, HEADERS_NONE = 4 };

struct server_settings {
    struct proxies proxies;
    struct network_set exempt;
    int64_t ipv6_prefix;
    unsigned headers;
    const char *docs_url;
    const char *refusal_json;
    const char *refusal_html;
    int64_t threads;
    int64_t max_waiting;
    int64_t spool;
    int64_t client_timeout;
    enum verify_engines verify_engines;
    struct position verify_engines_position;
    bool waiting_page;
    bool has_max_waiting; /* or it is what suits the threads, and the web server */
};

struct redis_settings {
    const char *url; /* nullptr for no Redis. It may hold a password */
    const char *socket;
    const char *host;
    int port;
    int database;
    const char *user;
    const char *password;
};

struct store_settings {
    uint64_t config_id; /* from the main file's path, and never 0: configs may share a store */
    const char *path;
    struct position position; /* of `path`, or the start of the config */
    enum on_error on_error;
    int64_t timeout;
    int64_t max_clients;
    struct redis_settings redis;
};

struct config {
    struct arena arena;
    struct sources sources;
    const char *folder;         /* of the files that add to the main one */
    struct strings files;       /* that were read, in order */
    struct strings passed_over; /* the folder's other files */
    struct server_settings server;
    struct store_settings store;
    LIST_OF(struct app) apps;
    LIST_OF(struct limit) limits;
    LIST_OF(struct plan) plans;
    /* A line "FILE:LINE: ..." for each fault. If there are any, only `store.path` may be used. */
    struct text errors;
};

/* `option` if it is not nullptr, else $FCGILIMIT_CONFIG, else the installed file. */
const char *config_path(const char *option);
/* Never nullptr: see `errors`. With a `bundle` from sources_bundle, no file is read. */
struct config *config_load(const char *path, const struct text *bundle);
void config_free(struct config *config);

/* nullptr if there is none. */
const struct app *config_app(const struct config *config, const char *name);
const struct limit *config_limit(const struct config *config, const char *name);
/* The plan's name as the config spells it, or nullptr if it never names it. */
const char *config_plan_name(const struct config *config, const char *name);
const struct allowance *limit_allowance(const struct limit *limit, const char *plan);
bool limit_counts_per(const struct limit *limit, enum per_kind kind);
/* Whether it can be the name of a limit, app, plan or key. */
bool name_is_valid(const char *name);
