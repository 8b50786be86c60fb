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
/* How many times its share the flow asks for. Above 1, it overflows. */
float flows_overload(struct kind_table *table, const struct flow *flow);

/* Negative if `a` has had less lately, where the two part ways; 0 if they never do. */
int flows_compare(struct kind_table *table, const struct flow *a, const struct flow *b);
/* The same for all requests of one flow, and never 0. */
uint64_t flow_id(const struct flow *flow);
