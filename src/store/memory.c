#include "store/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "host/bucket_counts.h"
#include "util/alloc.h"
#include "util/clock.h"

/* Each write looks over this many chains for what has expired, which outpaces any growth. */
enum { FIRST_CHAINS = 64, CHAINS_SWEPT = 2 };

struct node {
    struct node *next;
    uint64_t id;
    int64_t expires;
    uint32_t family;
    uint16_t size;
    uint8_t bytes[];
};

struct memory {
    struct txn txn;
    pthread_mutex_t lock;
    const struct moment *clock;
    int64_t max_clients;
    struct node **chains;
    size_t chain_count; /* a power of two */
    size_t node_count;
    size_t sweep_from;
    struct bucket_counts buckets;
};

static struct node **find(const struct memory *memory, uint64_t id)
{
    struct node **link = &memory->chains[id & (memory->chain_count - 1)];
    while (*link != nullptr && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static void unlink_node(struct memory *memory, struct node **link)
{
    struct node *node = *link;
    *link = node->next;
    bucket_counts_add(&memory->buckets, node->family, -1);
    memory->node_count--;
    free(node);
}

static void sweep(struct memory *memory, size_t chains, int64_t now)
{
    for (; chains > 0; chains--) {
        struct node **link = &memory->chains[memory->sweep_from++ & (memory->chain_count - 1)];
        while (*link != nullptr) {
            if ((*link)->expires <= now)
                unlink_node(memory, link);
            else
                link = &(*link)->next;
        }
    }
}

static void grow(struct memory *memory)
{
    struct node **old = memory->chains;
    const size_t old_count = memory->chain_count;
    memory->chain_count = old_count > 0 ? 2 * old_count : FIRST_CHAINS;
    memory->chains = alloc_zeroed(memory->chain_count, sizeof(struct node *));
    for (size_t i = 0; i < old_count; i++) {
        for (struct node *node; (node = old[i]) != nullptr;) {
            old[i] = node->next;
            node->next = nullptr;
            *find(memory, node->id) = node;
        }
    }
    free(old);
}

static void copy_out(const struct node *node, struct row *row)
{
    row->record.expires = node->expires;
    row->record.size = node->size;
    memcpy(row->record.bytes, node->bytes, node->size);
}

static void memory_get(struct txn *txn, struct row *row)
{
    const struct node *node = *find((struct memory *)txn, row->id);
    row->stored = node != nullptr;
    if (node != nullptr)
        copy_out(node, row);
}

static void memory_put(struct txn *txn, const struct row *row)
{
    struct memory *memory = (struct memory *)txn;
    sweep(memory, CHAINS_SWEPT, txn->at.now);
    if (memory->node_count >= memory->chain_count)
        grow(memory);
    struct node **link = find(memory, row->id);
    const bool is_new = *link == nullptr;
    struct node *node = *link = alloc_resize(*link, sizeof *node + row->record.size, 1);
    if (is_new) {
        node->next = nullptr;
        node->id = row->id;
        node->family = row->family;
        bucket_counts_add(&memory->buckets, row->family, 1);
        memory->node_count++;
    }
    node->expires = row->record.expires;
    node->size = row->record.size;
    memcpy(node->bytes, row->record.bytes, row->record.size);
}

static bool memory_is_full(struct txn *txn, uint32_t family)
{
    struct memory *memory = (struct memory *)txn;
    if (bucket_counts_get(&memory->buckets, family) < memory->max_clients)
        return false;
    sweep(memory, FIRST_CHAINS / 4, txn->at.now);
    return bucket_counts_get(&memory->buckets, family) >= memory->max_clients;
}

static void memory_each_ban(struct txn *txn, row_visitor *visit, void *context)
{
    const struct memory *memory = (struct memory *)txn;
    for (size_t i = 0; i < memory->chain_count; i++) {
        for (const struct node *node = memory->chains[i]; node != nullptr; node = node->next) {
            if (row_kind(node->id) != ROW_BAN || node->expires <= txn->at.now)
                continue;
            struct row row = {.id = node->id};
            copy_out(node, &row);
            visit(&row, context);
        }
    }
}

void memory_run(struct memory *memory, job_function *job, void *context)
{
    static const struct txn_steps steps = {memory_get, memory_put, memory_is_full, memory_each_ban};
    pthread_mutex_lock(&memory->lock);
    memory->txn.steps = &steps;
    memory->txn.at =
        memory->clock != nullptr ? *memory->clock : (struct moment){clock_boot(), clock_wall()};
    job(&memory->txn, context);
    pthread_mutex_unlock(&memory->lock);
}

struct memory *memory_open(int64_t max_clients, const struct moment *clock)
{
    struct memory *memory = alloc_zeroed(1, sizeof *memory);
    pthread_mutex_init(&memory->lock, nullptr);
    memory->clock = clock;
    memory->max_clients = max_clients;
    grow(memory);
    return memory;
}

void memory_close(struct memory *memory)
{
    if (memory == nullptr)
        return;
    sweep(memory, memory->chain_count, INT64_MAX);
    free(memory->chains);
    free(memory);
}
