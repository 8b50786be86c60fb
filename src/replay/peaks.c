#include "replay/peaks.h"

#include <assert.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/number.h"

enum { FIRST_ROOM = 256, ROOM_MAX = 1 << 18 };

static bool is_sampled(const struct peaks *peaks, uint64_t client)
{
    return peaks->halvings == 0 || client >> (64 - peaks->halvings) == 0;
}

static void insert(struct peaks *peaks, struct peak peak)
{
    if (!is_sampled(peaks, peak.client))
        return;
    assert(peaks->count < peaks->room); /* so the search ends */
    size_t i = peak.client & (peaks->room - 1);
    while (peaks->table[i].use != 0 && peaks->table[i].client != peak.client)
        i = (i + 1) & (peaks->room - 1);
    peaks->count += peaks->table[i].use == 0;
    peaks->table[i] = (struct peak){peak.client, max64(peak.use, peaks->table[i].use)};
}

static void make_room(struct peaks *peaks)
{
    struct peak *old = peaks->table;
    const size_t old_room = peaks->room;
    if (old_room == ROOM_MAX)
        peaks->halvings++;
    else
        peaks->room = old_room > 0 ? 2 * old_room : FIRST_ROOM;
    peaks->table = alloc_zeroed(peaks->room, sizeof *peaks->table);
    peaks->count = 0;
    for (size_t i = 0; i < old_room; i++) {
        if (old[i].use != 0)
            insert(peaks, old[i]);
    }
    free(old);
}

void peaks_note(struct peaks *peaks, uint64_t client, int64_t use)
{
    if (use <= 0)
        return;
    peaks->highest = max64(peaks->highest, use);
    if (4 * peaks->count >= 3 * peaks->room)
        make_room(peaks);
    insert(peaks, (struct peak){client, use});
}

static int compare_highest_first(const void *first, const void *second)
{
    return compare64(((const struct peak *)second)->use, ((const struct peak *)first)->use);
}

/* The lowest use that no more than `per_mille` of the clients were above. */
static int64_t exceeded_by(const struct peaks *peaks, size_t per_mille)
{
    return peaks->table[peaks->count * per_mille / 1000].use;
}

struct peak_summary peaks_finish(struct peaks *peaks)
{
    struct peak_summary summary = {(int64_t)peaks->count << peaks->halvings,
                                   .highest = peaks->highest};
    if (peaks->count > 0) {
        qsort(peaks->table, peaks->room, sizeof *peaks->table, compare_highest_first);
        summary.median = exceeded_by(peaks, 500);
        summary.p99 = exceeded_by(peaks, 10);
        summary.p999 = exceeded_by(peaks, 1);
    }
    free(peaks->table);
    *peaks = (struct peaks){.halvings = peaks->halvings};
    return summary;
}
