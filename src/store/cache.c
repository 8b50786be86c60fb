#include "store/cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

/* 32,768 records of the usual size take about 3 MB, and only once they have been kept. */
enum { SETS = 8192, WAYS = 4, LOCKS = 64 };

struct copy {
    uint64_t id;
    uint64_t stamp;
    int64_t expires;
    uint16_t size;
    bool stored;
    uint8_t bytes[];
};

struct cache {
    atomic_bool used;
    pthread_mutex_t locks[LOCKS];
    struct copy *sets[SETS][WAYS]; /* the newest first */
};

struct cache *cache_new(void)
{
    struct cache *cache = alloc_zeroed(1, sizeof *cache);
    for (size_t i = 0; i < LOCKS; i++)
        pthread_mutex_init(&cache->locks[i], NULL);
    return cache;
}

void cache_free(struct cache *cache)
{
    for (size_t i = 0; cache != NULL && cache->used && i < (size_t)SETS * WAYS; i++)
        free(cache->sets[i / WAYS][i % WAYS]);
    free(cache);
}

/* The way that holds `id`, or else the last. */
static size_t way_of(struct copy *const *set, uint64_t id)
{
    size_t way = 0;
    while (way < WAYS - 1 && (set[way] == NULL || set[way]->id != id))
        way++;
    return way;
}

void cache_keep(struct cache *cache, const struct row *row, uint64_t stamp)
{
    const uint16_t size = row->stored ? row->record.size : 0;
    struct copy **set = cache->sets[row->id % SETS];
    pthread_mutex_lock(&cache->locks[row->id % LOCKS]);
    const size_t way = way_of(set, row->id);
    struct copy *copy = alloc_resize(set[way], sizeof *copy + size, 1);
    memmove(&set[1], &set[0], way * sizeof(struct copy *));
    set[0] = copy;
    *copy = (struct copy){row->id, stamp, row->stored ? row->record.expires : 0, size, row->stored};
    memcpy(copy->bytes, row->record.bytes, size);
    pthread_mutex_unlock(&cache->locks[row->id % LOCKS]);
    if (!cache->used)
        cache->used = true;
}

bool cache_find(struct cache *cache, struct row *row, uint64_t stamp)
{
    if (!cache->used)
        return false;
    struct copy *const *set = cache->sets[row->id % SETS];
    pthread_mutex_lock(&cache->locks[row->id % LOCKS]);
    const struct copy *copy = set[way_of(set, row->id)];
    const bool found = copy != NULL && copy->id == row->id && copy->stamp == stamp;
    if (found) {
        row->stored = copy->stored;
        row->record.expires = copy->expires;
        row->record.size = copy->size;
        memcpy(row->record.bytes, copy->bytes, copy->size);
    }
    pthread_mutex_unlock(&cache->locks[row->id % LOCKS]);
    return found;
}
