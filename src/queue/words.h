/* A request as a list of words, from the widest to the narrowest. Only their hashes are kept. */
#pragma once

#include "host/kind_table.h"
#include "request/request.h"

/* Words of our own. No client can invent more of them, so each always gets its kind. */
enum fixed_word {
    WORD_ANY, /* stands for the words that have no kind of their own */
    WORD_PAGE,
    WORD_NEXT_PAGE, /* reached by a link on this site */
    WORD_OTHER_GET,
    WORD_OTHER_METHOD,
    WORD_ROBOTS,
    WORD_END_OF_PATH,
    WORD_NO_FIELDS,
    FIXED_WORDS,
};

/* The site, the sort of request and the script. */
enum { WORDS_UP_TO_SCRIPT = 3 };

struct words {
    uint64_t items[KIND_DEPTH_MAX - 1];
    size_t count;
};

/* The site, the sort of request, the script, the path, the fields' names, and their values. */
struct words words_of(const struct request *request);
