/*
 * FastCGI's packets, which its specification calls records, for the two jobs that libfcgi does not
 * do: being a client, and looking ahead.
 */
#pragma once

#include <fastcgi.h>

#include "util/text.h"

struct packet_head {
    int type;
    int request;
    size_t content;
    size_t padding;
};

/* False if it is not FastCGI. */
bool packet_head_read(const uint8_t bytes[FCGI_HEADER_LEN], struct packet_head *head);
/* Appends the content as packets: one empty packet if there is no content. */
void packets_write(struct text *out, int request, int type, const char *content, size_t size);
/* Appends "NAME=value" to the content of FCGI_PARAMS. */
void packets_add_param(struct text *content, const char *param);

/* Splits a stream of packets, fed in pieces of any size. Starts zeroed. */
struct packet_reader {
    uint8_t head_bytes[FCGI_HEADER_LEN];
    size_t head_size;
    struct packet_head head; /* with what is left of its content and padding */
};

enum reader_step { READER_NEEDS_MORE, READER_CONTENT, READER_BROKEN };

struct piece {
    char *bytes;
    size_t size;
};

/* Takes from `input` until it has some `content`, whose type is in `reader->head`. */
enum reader_step packet_reader_next(struct packet_reader *reader, struct piece *input,
                                    struct piece *content);
