#include "gateway/lingering.h"

#include <pthread.h>
#include <stddef.h>
#include <sys/socket.h>

#include "util/clock.h"

/* A request is not slow before it has taken this long. */
static constexpr int64_t SLOW_TIME = SECOND;

enum { CLIENT_BINS = 4096 };

static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, lingerer) list;
    int counts[CLIENT_BINS]; /* by client */
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int *count_of(const struct lingerer *lingerer)
{
    return &all.counts[lingerer->client % CLIENT_BINS];
}

void lingering_begin(struct lingerer *lingerer, int fd, uint64_t client)
{
    if (lingerer->is_listed)
        return;
    lingerer->is_listed = true;
    lingerer->fd = fd;
    lingerer->client = client;
    lingerer->last_heard = lingerer->since = clock_boot();
    pthread_mutex_lock(&all.lock);
    LIST_INSERT_HEAD(&all.list, lingerer, link);
    *count_of(lingerer) += !lingerer->is_dismissed;
    pthread_mutex_unlock(&all.lock);
}

void lingering_end(struct lingerer *lingerer)
{
    if (!lingerer->is_listed)
        return;
    lingerer->is_listed = false;
    pthread_mutex_lock(&all.lock);
    LIST_REMOVE(lingerer, link);
    *count_of(lingerer) -= !lingerer->is_dismissed;
    pthread_mutex_unlock(&all.lock);
}

static bool goes_before(const struct lingerer *a, const struct lingerer *b)
{
    return *count_of(a) != *count_of(b) ? *count_of(a) > *count_of(b)
                                        : a->last_heard < b->last_heard;
}

static struct lingerer *first_to_go(int64_t now)
{
    struct lingerer *first = nullptr;
    for (struct lingerer *one = LIST_FIRST(&all.list); one != nullptr; one = LIST_NEXT(one, link)) {
        if (!one->is_dismissed && now - one->since >= SLOW_TIME &&
            (first == nullptr || goes_before(one, first)))
            first = one;
    }
    return first;
}

void lingering_dismiss(int count)
{
    pthread_mutex_lock(&all.lock);
    for (struct lingerer *one = LIST_FIRST(&all.list); one != nullptr; one = LIST_NEXT(one, link))
        count -= one->is_dismissed; /* and still on its way out */
    for (struct lingerer *one; count > 0 && (one = first_to_go(clock_boot())) != nullptr; count--) {
        --*count_of(one);
        one->is_dismissed = true;
        shutdown(one->fd, SHUT_RD);
    }
    pthread_mutex_unlock(&all.lock);
}
