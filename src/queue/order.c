#include "queue/order.h"

#include "queue/flows.h"
#include "util/number.h"

/* Each of a client's waiters makes them all count as having come this much later. */
enum { HANDICAP = 200 };

/* Each comparison is negative if it favours `a`. The first that is not 0 decides. */
static int first_of(size_t count, const int comparisons[])
{
    for (size_t i = 0; i < count; i++) {
        if (comparisons[i] != 0)
            return comparisons[i];
    }
    return 0;
}

#define FIRST_OF(...) first_of(COUNT_OF(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__})

/* Among a few clients, a plain order is fair enough, and easier to foresee. */
static bool goes_by_flow(const struct room *room, const struct seat *a, const struct seat *b)
{
    return room->queued_clients >= CROWD_SIZE || (a->is_auto && b->is_auto);
}

static bool are_known(const struct seat *a, const struct seat *b)
{
    return a->flow.standing == STANDING_KNOWN && b->flow.standing == STANDING_KNOWN;
}

static int by_seats_held(const struct room *room, const struct seat *a, const struct seat *b)
{
    const struct seat_count *of_a = room_count(room, a->client);
    const struct seat_count *of_b = room_count(room, b->client);
    return compare64(of_a->running + of_a->waiting, of_b->running + of_b->waiting);
}

static int by_arrival(const struct seat *a, const struct seat *b)
{
    return a->ticket < b->ticket ? -1 : 1;
}

static int by_seats_running(const struct room *room, const struct seat *a, const struct seat *b)
{
    return compare64(room_count(room, a->client)->running, room_count(room, b->client)->running);
}

/* So a newcomer gets past a flooder's hundreds, and a page's few images do not wait for ever. */
static uint64_t handicapped_arrival(const struct room *room, const struct seat *seat)
{
    return (uint64_t)seat->since + (uint64_t)HANDICAP * room_count(room, seat->client)->waiting;
}

bool order_runs_before(const struct room *room, const struct seat *a, const struct seat *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank;
    if (!goes_by_flow(room, a, b))
        return FIRST_OF(by_seats_running(room, a, b), by_arrival(a, b)) < 0;
    const int by_flow = flows_fork(&room->seats->kinds, &a->flow, &b->flow).by_usage;
    if (by_flow != 0 && !are_known(a, b))
        return by_flow < 0;
    const uint64_t of_a = handicapped_arrival(room, a);
    const uint64_t of_b = handicapped_arrival(room, b);
    /* A crawler can press the button too, but those who did so earlier are ahead of it. */
    return FIRST_OF(by_seats_running(room, a, b), compare64(a->known_since, b->known_since),
                    by_flow, (of_a > of_b) - (of_a < of_b), by_arrival(a, b)) < 0;
}

bool order_goes_before(const struct room *room, const struct seat *a, const struct seat *b)
{
    const int by_class =
        FIRST_OF(compare64(a->rank, b->rank), a->is_spare - b->is_spare, by_seats_held(room, a, b));
    if (by_class != 0 || !goes_by_flow(room, a, b))
        return FIRST_OF(by_class, by_arrival(a, b)) > 0;
    const int by_age = compare64(a->known_since, b->known_since);
    const struct fork fork = flows_fork(&room->seats->kinds, &a->flow, &b->flow);
    return FIRST_OF(are_known(a, b) ? by_age : 0, fork.by_length, fork.by_usage, by_age,
                    by_arrival(a, b)) > 0;
}
