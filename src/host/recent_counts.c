#include "host/recent_counts.h"

/* If its holder is stopped, a note counted twice is better than a request held up. */
enum { LOCK_PATIENCE = 5 };

static struct note *find(struct notes *notes, uint64_t id, int64_t now)
{
    struct note *set = notes->sets[id % NOTE_SETS];
    for (int way = 0; way < NOTE_WAYS; way++) {
        if (set[way].id == id && set[way].until > now)
            return &set[way];
    }
    return NULL;
}

/* Takes the place of a lapsed note, or else of the one that has counted least. */
static struct note *start(struct notes *notes, uint64_t id, int64_t now, int64_t lifetime)
{
    struct note *set = notes->sets[id % NOTE_SETS];
    struct note *note = &set[0];
    for (int way = 1; way < NOTE_WAYS && note->until > now; way++) {
        if (set[way].until <= now || set[way].count < note->count)
            note = &set[way];
    }
    note->until = 0;
    note->count = 0;
    note->id = id;
    note->until = now + lifetime;
    return note;
}

int64_t notes_count(struct notes *notes, uint64_t id, int64_t now, int64_t lifetime)
{
    struct note *note = find(notes, id, now);
    if (note == NULL) {
        const bool locked = robust_lock(&notes->lock, LOCK_PATIENCE);
        note = find(notes, id, now);
        if (note == NULL)
            note = start(notes, id, now, lifetime);
        if (locked)
            pthread_mutex_unlock(&notes->lock);
    }
    return ++note->count;
}

bool notes_have(struct notes *notes, uint64_t id, int64_t now)
{
    return find(notes, id, now) != NULL;
}

void notes_forget(struct notes *notes, uint64_t id)
{
    for (struct note *note; (note = find(notes, id, 0)) != NULL;)
        note->until = 0;
}
