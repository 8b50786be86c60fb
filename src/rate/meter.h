/* One bucket at one moment: open it from its record, judge a cost, charge it, save it. */
#pragma once

#include "rate/rate.h"

/* A cost that no wait makes fit. */
constexpr int64_t RETRY_NEVER = INT64_MAX;

/* Where a long sliding log keeps its older entries. A segment that has expired may be missing. */
struct segments {
    bool (*get)(const struct segments *segments, int64_t number, struct record *segment);
    void (*put)(const struct segments *segments, int64_t number, const struct record *segment);
};

enum { ENTRIES_MAX = 16 };

/* Charges, in the order of their times. */
struct entries {
    int count;
    struct entry {
        int64_t time;
        int64_t cost;
    } items[ENTRIES_MAX + 1]; /* one more, until room has been made for it */
};

struct segment {
    int64_t before; /* all that was charged before its first entry */
    struct entries entries;
};

struct level {
    int64_t time;
    int64_t whole;
    int64_t part; /* of one, in 1/window */
};

struct meter {
    const struct rate *rate;
    const struct segments *segments;
    struct moment at;
    union {
        struct window_state {
            int64_t ends;
            int64_t current;
            int64_t previous;
        } window;
        struct bucket_state {
            struct level level;
            struct level base;
            struct entries entries;
        } bucket;
        struct log_state {
            int64_t first_segment;
            int64_t next_segment;
            int64_t oldest; /* the time of the oldest entry that counts */
            int64_t gone;   /* all that was charged before it */
            int64_t newest;
            struct segment tail;
        } log;
    };
};

struct verdict {
    bool allowed;
    int64_t delay; /* before an allowed request may start */
    int64_t retry; /* until a refused one would be allowed, or RETRY_NEVER */
};

struct balance {
    int64_t capacity;
    int64_t used;      /* above the capacity when in debt */
    int64_t remaining; /* never negative */
    int64_t rises;     /* the time until `remaining` next does; 0 if nothing is used */
};

void meter_open(struct meter *meter, const struct rate *rate, struct moment at,
                const struct record *record, const struct segments *segments);
struct verdict meter_judge(const struct meter *meter, int64_t cost);
struct balance meter_balance(const struct meter *meter);
/* Charges whether it fits or not. Returns a receipt for meter_give_back. */
int64_t meter_charge(struct meter *meter, int64_t cost);
/* Undoes some or all of a charge, as far as it still counts. */
void meter_give_back(struct meter *meter, int64_t receipt, int64_t cost);
/* Keeps what is used, but no tie to its segments or receipts, so it can become another bucket. */
void meter_detach(struct meter *meter);
void meter_save(const struct meter *meter, struct record *record);
