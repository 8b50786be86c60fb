#include "host/shared_string.h"

#include <string.h>

#include "util/number.h"

void shared_string_set(struct shared_string *string, const char *text)
{
    uint64_t words[SHARED_STRING_SIZE / 8] = {};
    const size_t size = strnlen(text, SHARED_STRING_SIZE - 1);
    memcpy(words, text, size);
    for (size_t i = 0; i <= size / 8; i++)
        atomic_store_explicit(&string->words[i], words[i], memory_order_relaxed);
    atomic_store_explicit(&string->check, hash_bytes(0, text, size), memory_order_release);
}

bool shared_string_get(const struct shared_string *string, char text[SHARED_STRING_SIZE])
{
    const uint64_t check = string->check;
    for (size_t i = 0; i < SHARED_STRING_SIZE / 8; i++) {
        const uint64_t word = string->words[i];
        memcpy(text + 8 * i, &word, 8);
    }
    text[SHARED_STRING_SIZE - 1] = '\0';
    const bool whole = hash_bytes(0, text, strlen(text)) == check;
    if (!whole)
        text[0] = '\0';
    return whole;
}
