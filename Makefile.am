statedir = $(localstatedir)/lib/fcgilimit

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(CORE_CFLAGS) $(FCGI_CFLAGS) $(ZLIB_CFLAGS) \
	$(HIREDIS_CFLAGS) -DCONFIG_FILE='"$(sysconfdir)/fcgilimit.ini"' -DSTATE_FOLDER='"$(statedir)"'
AM_CFLAGS = -std=c11 -pthread $(WARNINGS) $(HARDENING_CFLAGS)
# Plain CGI starts for every request, so it should load no library that it does not use.
AM_LDFLAGS = -Wl,--as-needed $(HARDENING_LDFLAGS)
LDADD = libfcgilimit.a $(CORE_LIBS) $(FCGI_LIBS) $(ZLIB_LIBS) $(HIREDIS_LIBS)
ARFLAGS = cr

noinst_LIBRARIES = libfcgilimit.a
libfcgilimit_a_SOURCES = \
	src/cli/backup.c src/cli/ban.c src/cli/check.c src/cli/cli.c src/cli/command.c \
	src/cli/command.h src/cli/explain.c src/cli/key.c src/cli/replay.c src/cli/serve.c \
	src/cli/show.c src/cli/status.c src/cli/take.c src/cli/top.c \
	src/gateway/authorize.c src/gateway/authorize.h src/gateway/exchange.h \
	src/gateway/forward.c src/gateway/forward.h src/gateway/gateway.c src/gateway/listener.c \
	src/gateway/listener.h src/gateway/page.c src/gateway/page.h src/gateway/plain.c \
	src/gateway/plain.h src/gateway/pool.c src/gateway/pool.h src/gateway/preamble.c \
	src/gateway/preamble.h src/gateway/process.c src/gateway/process.h src/gateway/quota.c \
	src/gateway/quota.h src/gateway/responder.c src/gateway/responder.h src/gateway/worker.c \
	src/gateway/worker.h \
	src/app/app.c src/app/app.h src/app/cgi.c src/app/cgi.h src/app/chunks.c \
	src/app/chunks.h src/app/errors.c src/app/errors.h src/app/environment.c \
	src/app/environment.h src/app/fastcgi.c src/app/fastcgi.h src/app/feeder.c \
	src/app/feeder.h src/app/head.c src/app/head.h src/app/records.c src/app/records.h \
	src/app/relay.c src/app/relay.h src/app/route.c src/app/route.h \
	src/app/script.c src/app/script.h \
	src/report/access_log.c src/report/access_log.h src/report/dashboard.c \
	src/report/dashboard.h src/report/json.c src/report/json.h src/report/lists.c \
	src/report/lists.h src/report/log_reader.c src/report/log_reader.h src/report/metrics.c \
	src/report/metrics.h src/report/overview.c src/report/overview.h src/report/peaks.c \
	src/report/peaks.h src/report/replay.c src/report/replay.h src/report/replay_print.c \
	src/report/sorter.c src/report/sorter.h src/report/table.c src/report/table.h \
	src/limiter/account.c src/limiter/account.h src/limiter/admit.c src/limiter/ban.c \
	src/limiter/ban.h src/limiter/bucket.c src/limiter/bucket.h src/limiter/charges.c \
	src/limiter/charges.h src/limiter/client.c src/limiter/client.h src/limiter/cookie.c \
	src/limiter/cookie.h src/limiter/decide.c src/limiter/label.c src/limiter/label.h \
	src/limiter/last_good.c src/limiter/last_good.h src/limiter/limiter.h src/limiter/live.c \
	src/limiter/live.h src/limiter/record.c src/limiter/record.h src/limiter/settle.c \
	src/limiter/slots.c src/limiter/slots.h src/limiter/standing.c src/limiter/standing.h \
	src/store/backend.c src/store/backend.h src/store/backup.c src/store/backup.h \
	src/store/blurb.c src/store/blurb.h src/store/cache.c src/store/cache.h \
	src/store/census.c src/store/census.h src/store/connection.c src/store/connection.h \
	src/store/database.c src/store/database.h src/store/lock.c src/store/lock.h \
	src/store/memory.c src/store/notes.c src/store/notes.h src/store/place.c \
	src/store/place.h src/store/redis.h src/store/registry.c src/store/registry.h \
	src/store/row.h src/store/shared.c src/store/shared.h src/store/sqlite.c \
	src/store/sqlite.h src/store/stats.c src/store/stats.h src/store/store.c \
	src/store/store.h src/store/tier.c src/store/tier.h src/store/top.c src/store/top.h \
	src/store/txn.h src/store/wal_batch.c src/store/wal_batch.h \
	src/config/config.c src/config/config.h src/config/describe.c src/config/describe.h \
	src/config/finish.c src/config/index.c src/config/index.h src/config/lines.c \
	src/config/lines.h src/config/load.c src/config/parse.c src/config/parse.h \
	src/config/settings.c src/config/settings.h src/config/sources.c src/config/sources.h \
	src/config/template.c src/config/template.h src/config/value.c src/config/value.h \
	src/request/address.c src/request/address.h src/request/cookies.c src/request/cookies.h \
	src/request/field.c src/request/field.h src/request/form.c src/request/form.h \
	src/request/glob.c src/request/glob.h src/request/multipart.c src/request/multipart.h \
	src/request/origin.c src/request/origin.h src/request/pattern.c src/request/pattern.h \
	src/request/request.c src/request/request.h src/request/response.c \
	src/request/response.h src/request/urlencoded.c src/request/urlencoded.h \
	src/rate/algorithm.h src/rate/bucket.c src/rate/meter.c src/rate/meter.h src/rate/rate.c \
	src/rate/rate.h src/rate/sliding_log.c src/rate/window.c \
	src/util/alloc.c src/util/alloc.h src/util/clock.c src/util/clock.h src/util/endpoint.c \
	src/util/endpoint.h src/util/file.c src/util/file.h src/util/log.c src/util/log.h \
	src/util/number.c src/util/number.h src/util/text.c src/util/text.h src/util/thread.c \
	src/util/thread.h

if HAVE_HIREDIS
libfcgilimit_a_SOURCES += src/store/redis.c src/store/redis_link.c src/store/redis_link.h
endif

bin_PROGRAMS = fcgilimit
fcgilimit_SOURCES = src/main.c

pkglibexec_PROGRAMS = fcgilimit.cgi
fcgilimit_cgi_SOURCES = src/main_cgi.c

TESTS =
check_PROGRAMS =
EXTRA_PROGRAMS =
EXTRA_DIST = LICENSE README.md bootstrap
CLEANFILES =
man_MANS =

include src/fetch/fetch.am
include etc/etc.am
include etc/package.am
include tests/e2e/e2e.am
include tests/unit/unit.am
include tests/bench/bench.am
include docs/docs.am

# The linters, for a git checkout. Each C file is a target of its own, so that -j helps.
tracked = $(shell cd $(srcdir) && git ls-files $(1))
lint:
	cd $(srcdir) && clang-format --dry-run --Werror $(call tracked,'*.[ch]')
	cd $(srcdir) && shellcheck $$(git grep -lI '^#!/bin/sh' -- ':!*.py' ':!*.md') etc/completion.bash
	cd $(srcdir) && /usr/bin/flake8 tests
	mandoc -Tlint -Wwarning $(man_MANS)
	$(MAKE) $(addprefix tidy/,$(call tracked,'*.c'))
lint: $(man_MANS)
tidy/%:
	@clang-tidy --quiet $(srcdir)/$* -- -std=c11 $(DEFS) $(AM_CPPFLAGS) $(CURL_CFLAGS) 2>/dev/null

.PHONY: lint
