#include "store/blurb.h"

#include <string.h>

#include "util/number.h"

void blurb_set(struct blurb *blurb, const char *text)
{
    uint64_t words[BLURB_SIZE / 8] = {0};
    const size_t size = strnlen(text, BLURB_SIZE - 1);
    memcpy(words, text, size);
    for (size_t i = 0; i <= size / 8; i++)
        atomic_store_explicit(&blurb->words[i], words[i], memory_order_relaxed);
    atomic_store_explicit(&blurb->check, hash_bytes(0, text, size), memory_order_release);
}

bool blurb_get(const struct blurb *blurb, char text[BLURB_SIZE])
{
    const uint64_t check = blurb->check;
    for (size_t i = 0; i < BLURB_SIZE / 8; i++) {
        const uint64_t word = blurb->words[i];
        memcpy(text + 8 * i, &word, 8);
    }
    text[BLURB_SIZE - 1] = '\0';
    const bool whole = hash_bytes(0, text, strlen(text)) == check;
    if (!whole)
        text[0] = '\0';
    return whole;
}
