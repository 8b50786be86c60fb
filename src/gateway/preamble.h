/*
 * libfcgi blocks until it has read a request's params, and allocates whatever lengths they claim.
 * So they are first looked over where they lie in the socket, and it gets only whole, sane ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PARAMS_SIZE_MAX = 128 * 1024 };

enum preamble {
    PREAMBLE_NONE, /* nothing has come */
    PREAMBLE_PARTIAL,
    PREAMBLE_WHOLE,
    PREAMBLE_WHOLE_NO_BODY, /* the end of an empty body has come as well */
    PREAMBLE_QUESTION,      /* a management record, whole */
    PREAMBLE_TOO_LARGE,
    PREAMBLE_BROKEN, /* or the peer has closed */
};

/* Spoils `bytes`. */
enum preamble preamble_check(uint8_t *bytes, size_t size);
/* Never blocks. It answers questions and requests that are too large by itself. */
enum preamble preamble_peek(int fd);
