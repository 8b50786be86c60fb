/*
 * A flow is a kind together with a standing. This keeps their accounts, in milliseconds of CPU
 * time. Time is an argument, and the caller holds the seats' lock.
 */
#pragma once

#include "queue/kinds.h"

/* The accounts fade in steps this far apart, to a third in five seconds. */
enum { FLOWS_STEP = 320 };

/* What a request of that kind is expected to cost. A new kind goes by the wider ones. */
float flows_expect(struct kind_table *table, const struct kind_path *path);
/* A request comes, starts, and ends with its real cost. */
void flows_ask(struct kind_table *table, const struct flow *flow);
void flows_charge(struct kind_table *table, const struct flow *flow);
void flows_settle(struct kind_table *table, const struct flow *flow, int64_t cost);

/* Lets the accounts fade. False if it is too soon for another step. */
bool flows_fade(struct kind_table *table, int64_t now);
/* Works out each flow's share of the machine. */
void flows_share_out(struct kind_table *table, const struct kind_tree *tree, int64_t cores,
                     int64_t now);
/* Halves the shares within scripts that overflow, until that fades. False if it can do no more.
 */
bool flows_tighten(struct kind_table *table);
/* Whether its demand, with `more` added, is over its share. */
bool flows_overflows(struct kind_table *table, const struct flow *flow, float more);

/* Call it for each waiter `from_zero`, and then for each again. */
void flows_count_length(struct kind_table *table, const struct flow *flow, bool from_zero);

/* How two flows compare where they part ways: negative if `a` has less. 0 if they never part. */
struct fork {
    int by_usage;
    int by_length;
};

struct fork flows_fork(struct kind_table *table, const struct flow *a, const struct flow *b);
