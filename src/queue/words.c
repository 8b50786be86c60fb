/*
 * Nothing is decoded here. Another spelling is another word, and so no more than an invented URL.
 */
#include "queue/words.h"

#include <string.h>

#include "request/cookies.h"
#include "util/number.h"
#include "util/text.h"

enum { SEGMENTS_MAX = 8, VALUES_MAX = 3, OTHER_WORDS = 5 };

static_assert(SEGMENTS_MAX + VALUES_MAX + OTHER_WORDS < KIND_DEPTH_MAX);

struct raw_field {
    const char *text;
    size_t name_size;
    size_t size;
};

static void add(struct words *words, uint64_t word)
{
    words->items[words->count++] = word;
}

static void add_text(struct words *words, const char *text)
{
    add(words, text != nullptr ? hash_bytes(0, text, strlen(text)) : WORD_ANY);
}

/* None of this is trusted: a crawler that changes its headers is only level with other clients. */
static enum fixed_word sort_of(const struct request *request)
{
    if (!string_is(request->method, "GET") && !string_is(request->method, "HEAD"))
        return WORD_OTHER_METHOD;
    if (request_is_for_robots(request))
        return WORD_ROBOTS;
    if (!request_wants_page(request))
        return WORD_OTHER_GET;
    const bool is_our_reload =
        request_refers_to_itself(request) && cookie_as_sent(request, COOKIE_VISITOR) != nullptr;
    return request_follows_own_link(request) && !is_our_reload ? WORD_NEXT_PAGE : WORD_PAGE;
}

static void add_segments(struct words *words, const char *path)
{
    for (int count = 0; count < SEGMENTS_MAX && *(path += strspn(path, "/")) != '\0'; count++) {
        const size_t size = strcspn(path, "/");
        add(words, hash_bytes(0, path, size));
        path += size;
    }
    add(words, WORD_END_OF_PATH);
}

static bool sorts_before(const struct raw_field *a, const struct raw_field *b)
{
    const int order = memcmp(a->text, b->text, min_size(a->name_size, b->name_size));
    return order != 0 ? order < 0 : a->name_size < b->name_size;
}

/* The order in which fields are written means nothing, so they are taken by name. */
static void add_fields(struct words *words, const char *query)
{
    struct raw_field first[VALUES_MAX + 1];
    size_t count = 0;
    uint64_t names = WORD_NO_FIELDS;
    while (*(query += strspn(query, "&;")) != '\0') {
        const struct raw_field field = {query, strcspn(query, "=&;"), strcspn(query, "&;")};
        names += hash_bytes(0, field.text, field.name_size);
        size_t place = count;
        for (; place > 0 && sorts_before(&field, &first[place - 1]); place--)
            first[place] = first[place - 1];
        first[place] = field;
        count = min_size(count + 1, VALUES_MAX);
        query += field.size;
    }
    add(words, names);
    for (size_t i = 0; i < count; i++)
        add(words, hash_bytes(0, first[i].text, first[i].size));
}

struct words words_of(const struct request *request)
{
    struct words words = {};
    /* A client chooses its Host header, and the web server chooses this. */
    add_text(&words, request_param(request, "DOCUMENT_ROOT"));
    add(&words, sort_of(request));
    add_text(&words, request->program);
    add_segments(&words, request->paths[0]);
    add_fields(&words, request->query);
    return words;
}
