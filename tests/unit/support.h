/* What all the unit tests share. */
#pragma once

#include <assert.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "config/config.h"
#include "util/clock.h"
#include "util/number.h"

#define TEST(name)  static void name([[maybe_unused]] void **state)
#define PARAMS(...) ((const char *const[]){__VA_ARGS__, nullptr})
/* For a file that has these two functions. */
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* 1 January 2027, a Friday, at midnight UTC. */
#define NEW_YEAR INT64_C(1798761600000)

/* Lasts as long as the program. */
extern struct arena scratch;

/* Each test that draws numbers seeds them first, so it does the same on every run. */
void random_seed(uint64_t seed);
int64_t random_between(int64_t lowest, int64_t highest);
char *random_text(const char *letters, int64_t longest);

/* `count` times `text`. */
char *repeated(const char *text, size_t count);
void assert_contains(const char *text, const char *part);

/* A new folder in $TMPDIR or /tmp. */
const char *folder_make(void);
void folder_remove(const char *folder);
/* Returns the file's path. */
const char *folder_write(const char *folder, const char *name, const char *content);

/* A request with a copy of `params`, and an empty body. */
struct request *request_with(const char *const *params);
/* The body arrives in small pieces, and with `breaks` it ends in an error. */
void request_give_body(struct request *request, const char *bytes, size_t size, bool breaks);

/* Loads `content` as /unit/test.ini without reading any file, and fails the test on an error. */
struct config *config_of(const char *content);
