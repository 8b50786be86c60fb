statedir = $(localstatedir)/lib/fcgilimit

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(CORE_CFLAGS) $(FCGI_CFLAGS) $(ZLIB_CFLAGS) \
	$(HIREDIS_CFLAGS) -DCONFIG_FILE='"$(sysconfdir)/fcgilimit.ini"' -DSTATE_FOLDER='"$(statedir)"'
AM_CFLAGS = -std=c23 -pthread $(WARNINGS) $(HARDENING_CFLAGS)
# Plain CGI starts for every request, so it should load no library that it does not use.
AM_LDFLAGS = -Wl,--as-needed $(HARDENING_LDFLAGS)
LDADD = libfcgilimit.a $(CORE_LIBS) $(FCGI_LIBS) $(ZLIB_LIBS) $(HIREDIS_LIBS)
ARFLAGS = cr

noinst_LIBRARIES = libfcgilimit.a
libfcgilimit_a_SOURCES =

bin_PROGRAMS = fcgilimit
fcgilimit_SOURCES = src/cli/main.c

pkglibexec_PROGRAMS = fcgilimit.cgi
fcgilimit_cgi_SOURCES = src/main_cgi.c

TESTS =
check_PROGRAMS =
EXTRA_PROGRAMS =
EXTRA_DIST = LICENSE README.md bootstrap build-aux/includes.awk
CLEANFILES =
man_MANS =

# From the top down: a folder includes only the headers of those after it. `make lint` checks it.
include src/fetch/fetch.am
include src/cli/cli.am
include src/worker/worker.am
include src/gateway/gateway.am
include src/answer/answer.am
include src/app/app.am
include src/replay/replay.am
include src/report/report.am
include src/limiter/limiter.am
include src/queue/queue.am
include src/client/client.am
include src/store/store.am
include src/registry/registry.am
include src/host/host.am
include src/config/config.am
include src/request/request.am
include src/rate/rate.am
include src/util/util.am
include etc/etc.am
include etc/package.am
include tests/e2e/e2e.am
include tests/unit/unit.am
include tests/bench/bench.am
include docs/docs.am

# The linters, for a git checkout. Each C file is a target of its own, so that -j helps.
tracked = $(shell cd $(srcdir) && git ls-files $(1))
lint-includes:
	cd $(srcdir) && $(AWK) -f build-aux/includes.awk Makefile.am $$(find src -name '*.[ch]' | sort)
lint: lint-includes $(man_MANS)
	cd $(srcdir) && clang-format-22 --dry-run --Werror $(call tracked,'*.[ch]')
	cd $(srcdir) && shellcheck $$(git grep -lI '^#!/bin/sh' -- ':!*.py' ':!*.md') etc/completion.bash
	cd $(srcdir) && /usr/bin/flake8 tests
	mandoc -Tlint -Wwarning $(man_MANS)
	$(MAKE) $(addprefix tidy/,$(call tracked,'*.c'))
# How far the static analyzer searches in each function. This is its own default.
ANALYZER_NODES = 225000
tidy/%:
	@clang-tidy-22 --quiet $(srcdir)/$* -- -std=c23 $(DEFS) $(AM_CPPFLAGS) $(CURL_CFLAGS) \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) 2>/dev/null

# The tests under a sanitizer, with warnings as errors, in a build of their own.
asan_flags = -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_flags = -fsanitize=thread
check-asan check-tsan: check-%:
	$(MKDIR_P) $* && cd $* && $(abs_srcdir)/configure --quiet --enable-werror --disable-hardening \
		CC='$(CC)' CFLAGS='-O1 -g $($*_flags)'
	FCGILIMIT_SANITIZED=1 $(MAKE) -C $* check
clean-local:
	rm -rf asan tsan

.PHONY: lint lint-includes check-asan check-tsan
