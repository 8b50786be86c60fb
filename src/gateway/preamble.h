/*
 * libfcgi blocks until it has read a request's params, and allocates whatever lengths they claim.
 * So they are first looked over where they lie in the socket, and it gets only whole, sane ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "util/text.h"

enum { PARAMS_SIZE_MAX = 128 * 1024 };

enum preamble {
    PREAMBLE_NONE, /* nothing has come */
    PREAMBLE_PARTIAL,
    PREAMBLE_WHOLE,
    PREAMBLE_WHOLE_NO_BODY, /* the end of an empty body has come as well, and nothing else */
    PREAMBLE_NO_REQUEST,    /* records that need at most an answer: see `struct aside` */
    PREAMBLE_TOO_LARGE,
    PREAMBLE_BROKEN, /* or the peer has closed */
};

/* What is dealt with here, and never reaches libfcgi. Starts zeroed. */
struct aside {
    size_t size; /* to take from the socket */
    struct text answer;
    bool closes; /* the connection, after the answer */
};

/* Spoils `bytes`. */
enum preamble preamble_check(uint8_t *bytes, size_t size, struct aside *aside);
/* Never blocks. It answers all but a whole request by itself. */
enum preamble preamble_peek(int fd);
