/*
 * Each client's highest use, for percentiles. When there are too many clients to keep, half of
 * them are let go by their hash, which leaves a fair sample. The highest peak stays exact.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
struct peaks {
    struct peak {
        uint64_t client;
        int64_t use; /* 0 in a free place */
    } *table;
    size_t room;
    size_t count;
    int halvings;
    int64_t highest;
};

struct peak_summary {
    int64_t clients;
    int64_t median;
    int64_t p99;
    int64_t p999;
    int64_t highest;
};

/* `client` is a well-mixed hash. */
void peaks_note(struct peaks *peaks, uint64_t client, int64_t use);
/* Frees the table, but leaves `halvings`. */
struct peak_summary peaks_finish(struct peaks *peaks);
