/*
 * libfcgi blocks until it has read a request's params, and allocates whatever lengths they claim.
 * So they are first looked over where they lie in the socket, and it gets only whole, sane ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "util/text.h"

enum { PARAMS_SIZE_MAX = 128 * 1024 };

enum peeked {
    PEEKED_NOTHING, /* nothing has come */
    PEEKED_PARTIAL,
    PEEKED_WHOLE,
    PEEKED_WHOLE_NO_BODY, /* the end of an empty body has come as well, and nothing else */
    PEEKED_NO_REQUEST,    /* packets that need at most an answer: see `struct peek_reply` */
    PEEKED_TOO_LARGE,
    PEEKED_ABORT,
    PEEKED_BROKEN, /* or the peer has closed */
};

/* What is dealt with here, and never reaches libfcgi. Starts zeroed. */
struct peek_reply {
    size_t size; /* to take from the socket */
    struct text answer;
    bool closes; /* the connection, after the answer */
};

/* Spoils `bytes`. */
enum peeked peek_at_bytes(uint8_t *bytes, size_t size, struct peek_reply *reply);
/* Never blocks. It answers all but a whole request by itself. */
enum peeked peek_at_socket(int fd);
/* The same while `request` is being served, and its body has been read. */
enum peeked peek_beside(int fd, int request);
