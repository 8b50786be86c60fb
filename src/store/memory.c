/* Records in this process's memory: for `replay`, and for when the real store fails. */
#include <stdlib.h>
#include <string.h>

#include "store/backend.h"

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
    struct backend backend;
    const struct moment *clock;
    int64_t now;
    int64_t max_clients;
    struct node **chains;
    size_t chain_count; /* a power of two */
    size_t node_count;
    size_t sweep_from;
    struct bucket_counts census;
};

static struct node **find(const struct memory *memory, uint64_t id)
{
    struct node **link = &memory->chains[id & (memory->chain_count - 1)];
    while (*link != NULL && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static void unlink_node(struct memory *memory, struct node **link)
{
    struct node *node = *link;
    *link = node->next;
    bucket_counts_add(&memory->census, node->family, -1);
    memory->node_count--;
    free(node);
}

static void sweep(struct memory *memory, size_t chains, int64_t now)
{
    for (; chains > 0; chains--) {
        struct node **link = &memory->chains[memory->sweep_from++ & (memory->chain_count - 1)];
        while (*link != NULL) {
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
        for (struct node *node; (node = old[i]) != NULL;) {
            old[i] = node->next;
            node->next = NULL;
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

static bool memory_begin(struct backend *backend, int64_t patience, struct moment *at)
{
    (void)patience;
    struct memory *memory = (struct memory *)backend;
    *at = memory->clock != NULL ? *memory->clock : backend_moment(backend);
    memory->now = at->now;
    return true;
}

static void memory_get(struct backend *backend, struct row *row)
{
    const struct node *node = *find((struct memory *)backend, row->id);
    row->stored = node != NULL;
    if (node != NULL)
        copy_out(node, row);
}

static void memory_put(struct backend *backend, const struct row *row)
{
    struct memory *memory = (struct memory *)backend;
    sweep(memory, CHAINS_SWEPT, memory->now);
    if (memory->node_count >= memory->chain_count)
        grow(memory);
    struct node **link = find(memory, row->id);
    const bool is_new = *link == NULL;
    struct node *node = *link = alloc_resize(*link, sizeof *node + row->record.size, 1);
    if (is_new) {
        node->next = NULL;
        node->id = row->id;
        node->family = row->family;
        bucket_counts_add(&memory->census, row->family, 1);
        memory->node_count++;
    }
    node->expires = row->record.expires;
    node->size = row->record.size;
    memcpy(node->bytes, row->record.bytes, row->record.size);
}

static bool memory_is_full(struct backend *backend, uint32_t family)
{
    struct memory *memory = (struct memory *)backend;
    if (bucket_counts_count(&memory->census, family) < memory->max_clients)
        return false;
    sweep(memory, FIRST_CHAINS / 4, memory->now);
    return bucket_counts_count(&memory->census, family) >= memory->max_clients;
}

static void memory_each_ban(struct backend *backend, row_visitor *visit, void *context)
{
    const struct memory *memory = (struct memory *)backend;
    for (size_t i = 0; i < memory->chain_count; i++) {
        for (const struct node *node = memory->chains[i]; node != NULL; node = node->next) {
            if (row_kind(node->id) != ROW_BAN || node->expires <= memory->now)
                continue;
            struct row row = {.id = node->id};
            copy_out(node, &row);
            visit(&row, context);
        }
    }
}

static enum commit_result memory_commit(struct backend *backend)
{
    (void)backend;
    return COMMIT_DONE;
}

static void memory_close(struct backend *backend)
{
    struct memory *memory = (struct memory *)backend;
    sweep(memory, memory->chain_count, INT64_MAX);
    free(memory->chains);
    free(memory);
}

struct backend *memory_backend(int64_t max_clients, const struct moment *clock)
{
    static const struct backend_steps steps = {
        memory_begin,    memory_get,    memory_put,   memory_is_full,
        memory_each_ban, memory_commit, memory_close,
    };
    struct memory *memory = alloc_zeroed(1, sizeof *memory);
    memory->backend.steps = &steps;
    memory->backend.clock_offset = clock_wall() - clock_boot();
    memory->clock = clock;
    memory->max_clients = max_clients;
    grow(memory);
    return &memory->backend;
}
