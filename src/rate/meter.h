/* One bucket at one moment: open it from its record, judge a cost, charge it, save it. */
#pragma once

#include "rate/rate.h"

/* A cost that no wait makes fit. */
#define RETRY_NEVER INT64_MAX

/* Where a long sliding log keeps its older entries. A page that has expired may be missing. */
struct pages {
    bool (*get)(const struct pages *pages, int64_t number, struct record *page);
    void (*put)(const struct pages *pages, int64_t number, const struct record *page);
};

enum { LOG_PAGE_ENTRIES = 16 };

struct log_page {
    int64_t before; /* all that was charged before its first entry */
    int count;
    struct log_entry {
        int64_t time;
        int64_t cost;
    } entries[LOG_PAGE_ENTRIES];
};

struct meter {
    const struct rate *rate;
    const struct pages *pages;
    struct moment at;
    union {
        struct window_state {
            int64_t ends;
            int64_t current;
            int64_t previous;
        } window;
        struct bucket_state {
            int64_t since;
            int64_t whole;
            int64_t part;   /* of one, in 1/window */
            int64_t filled; /* when it was last empty */
        } bucket;
        struct log_state {
            int64_t first_page;
            int64_t next_page;
            int64_t oldest; /* the time of the oldest entry that counts */
            int64_t gone;   /* all that was charged before it */
            int64_t newest;
            struct log_page tail;
        } log;
    };
};

struct verdict {
    bool allowed;
    int64_t delay; /* before an allowed request may start */
    int64_t retry; /* until a refused one would be allowed, or RETRY_NEVER */
};

struct standing {
    int64_t capacity;
    int64_t used;      /* above the capacity when in debt */
    int64_t remaining; /* never negative */
    int64_t rises;     /* the time until `remaining` next does; 0 if nothing is used */
};

void meter_open(struct meter *meter, const struct rate *rate, struct moment at,
                const struct record *record, const struct pages *pages);
struct verdict meter_judge(const struct meter *meter, int64_t cost);
struct standing meter_standing(const struct meter *meter);
/* Charges whether it fits or not. Returns a receipt for meter_give_back. */
int64_t meter_charge(struct meter *meter, int64_t cost);
/* Undoes some or all of a charge, as far as it still counts. */
void meter_give_back(struct meter *meter, int64_t receipt, int64_t cost);
void meter_save(const struct meter *meter, struct record *record);
