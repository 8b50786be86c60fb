#include "queue/pressure.h"

#include <stdlib.h>

#include "queue/flows.h"
#include "util/number.h"

/* A crowd that has gone on growing for this long is no burst. */
static constexpr int64_t ONSET_TIME = 1500;
static constexpr int64_t DWINDLING_TIME = 500;
static constexpr int64_t LASTING_TIME = 10 * SECOND;
static constexpr int64_t LONE_PATIENCE = 10 * SECOND;

enum {
    WATCH_INTERVAL = 50,
    /* This many cannot be waited out: each takes two of the 768 connections that Debian gives a
       worker of nginx. */
    THRONG_SIZE = 320,
    /* Enough to keep the slots full and give the order a choice, and few of Apache's workers. */
    LONE_WAITERS_PER_CORE = 16,
    LONE_WAITERS_MAX = 64,
};

int64_t pressure_time_left(const struct room *room, bool in_dry_run)
{
    const int64_t until = room->seats->pressed_until[in_dry_run];
    return until > room->now && until <= room->now + LASTING_TIME ? until - room->now : 0;
}

bool pressure_overflows(const struct room *room, const struct seat *seat, bool in_dry_run)
{
    return pressure_time_left(room, in_dry_run) > 0 &&
           flows_overflows(&room->seats->kinds, &seat->flow, 0);
}

void pressure_classify(const struct room *room, struct seat *seat)
{
    seat->is_spare = seat->is_auto && pressure_overflows(room, seat, false);
}

/* A kind's cost is not known until a run has ended, and the first may be a long one. */
static bool outstays_its_share(const struct room *room, const struct seat *seat)
{
    if (seat->state != SEAT_RUNNING || !seat->is_auto || seat->is_spare)
        return false;
    const int64_t age = room->now - min64(max64(seat->since, 0), room->now);
    return flows_overflows(&room->seats->kinds, &seat->flow, (float)age);
}

static void review_flows(struct room *room)
{
    struct kind_table *table = &room->seats->kinds;
    struct kind_tree *tree = alloc_resize(nullptr, 1, sizeof *tree);
    kinds_survey(table, tree, room->now);
    if (pressure_time_left(room, false) > 0 || pressure_time_left(room, true) > 0)
        flows_share_out(table, tree, room->seats->capacity.cores, room->now);
    free(tree);
    for (size_t i = 0; i < room->size; i++) {
        if (is_waiting(room->taken[i]->state))
            pressure_classify(room, room->taken[i]);
    }
}

static void press(struct room *room, bool in_dry_run)
{
    const bool is_new = pressure_time_left(room, in_dry_run) == 0;
    room->seats->pressed_until[in_dry_run] = room->now + LASTING_TIME;
    if (!in_dry_run)
        room->seats->contended_until = room->now + LASTING_TIME;
    if (is_new) {
        room->seats->pressed_since = room->now;
        review_flows(room);
    }
}

void pressure_note_loss(struct room *room)
{
    press(room, false);
}

static bool is_held_back(const struct room *room, const struct seat *seat, bool in_dry_run)
{
    if (in_dry_run)
        return seat->state == SEAT_RUNNING && seat->would_wait;
    return seat->state == SEAT_QUEUED && room_lacks_only_machine(room, seat);
}

/* The requests that are held back; 0 unless they are a crowd's. One page's images are none. */
static uint32_t crowd_size(const struct room *room, bool in_dry_run)
{
    uint64_t clients[CROWD_SIZE + 1];
    size_t client_count = 0;
    uint32_t size = 0;
    for (size_t i = 0; i < room->size; i++) {
        if (!is_held_back(room, room->taken[i], in_dry_run))
            continue;
        size++;
        clients[client_count] = room->taken[i]->address;
        size_t first = 0;
        while (clients[first] != clients[client_count])
            first++;
        client_count += first == client_count && client_count < CROWD_SIZE;
    }
    return client_count == CROWD_SIZE ? size : 0;
}

/* A crowd that is dwindling was a burst, and is left to be served. */
static bool is_swelling(const struct room *room, bool in_dry_run, bool was_watched)
{
    struct crowd_history *history = &room->seats->crowds[in_dry_run];
    const uint32_t size = crowd_size(room, in_dry_run);
    if (size >= history->peak)
        *history = (struct crowd_history){history->since, room->now, size};
    if (size == 0 || !was_watched || history->peaked <= room->now - DWINDLING_TIME ||
        history->peaked > room->now || history->since > room->now)
        *history = (struct crowd_history){room->now, room->now, size};
    return history->since <= room->now - ONSET_TIME ||
           (size > 0 && room->queued_clients >= THRONG_SIZE);
}

/* A request within its share should not have to wait. If one does, costs were underrated. */
static void keep_the_way_clear(struct room *room)
{
    bool is_blocked = false;
    for (size_t i = 0; i < room->size; i++) {
        struct seat *seat = room->taken[i];
        if (outstays_its_share(room, seat))
            room_demote(room, seat);
        is_blocked = is_blocked || (!seat->is_spare && is_held_back(room, seat, false) &&
                                    seat->since <= room->now - WATCH_INTERVAL);
    }
    if (is_blocked && flows_tighten(&room->seats->kinds))
        review_flows(room);
}

void pressure_watch(struct room *room)
{
    struct seats *seats = room->seats;
    const uint64_t unwatched = (uint64_t)room->now - (uint64_t)seats->watched;
    if (unwatched < WATCH_INTERVAL)
        return;
    seats->watched = room->now;
    if (flows_fade(&seats->kinds, room->now))
        review_flows(room);
    for (int in_dry_run = 0; in_dry_run <= 1; in_dry_run++) {
        if (is_swelling(room, in_dry_run, unwatched <= ONSET_TIME))
            press(room, in_dry_run);
    }
    if (pressure_time_left(room, false) > 0)
        keep_the_way_clear(room);
    else if (seats->crowds[false].peak > 0) /* an engine that joins it must be known by then */
        seats->contended_until = room->now + ONSET_TIME;
}

static bool can_be_shed(const struct room *room, const struct seat *seat)
{
    return seat->is_spare && is_held_back(room, seat, false);
}

/* A crawl's requests come alone. A client with several is held by its rate, and by max_waiting. */
static bool is_lone_and_spare(const struct room *room, const struct seat *seat, uint64_t)
{
    const struct seat_count *client = room_count(room, seat->client);
    return client->waiting + client->running == 1 && can_be_shed(room, seat);
}

void pressure_shed(struct room *room)
{
    if (pressure_time_left(room, false) == 0)
        return;
    for (size_t i = 0; i < room->size; i++) {
        struct seat *seat = room->taken[i];
        const bool is_due_a_page = seat->may_get_page && seat->since <= room->now - PAGE_PATIENCE;
        if (is_due_a_page
                ? can_be_shed(room, seat)
                : seat->since <= room->now - LONE_PATIENCE && is_lone_and_spare(room, seat, 0))
            room_move(room, seat, SEAT_DROPPED);
    }
    const int64_t cores = min64(max64(room->seats->capacity.cores, 1), LONE_WAITERS_MAX);
    room_trim_among(room, is_lone_and_spare, 0,
                    min64(cores * LONE_WAITERS_PER_CORE, LONE_WAITERS_MAX));
}
