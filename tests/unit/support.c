#include "support.h"

#include <ftw.h>
#include <stdio.h>

enum { BODY_PIECE = 997, OPEN_FOLDERS_MAX = 8 };

struct arena scratch;

static uint64_t random_state;

void random_seed(uint64_t seed)
{
    random_state = seed;
}

int64_t random_between(int64_t lowest, int64_t highest)
{
    random_state = hash_pair(random_state, 0);
    return lowest + (int64_t)(random_state % (uint64_t)(highest - lowest + 1));
}

char *random_text(const char *letters, int64_t longest)
{
    const size_t size = (size_t)random_between(0, longest);
    char *text = arena_alloc(&scratch, size + 1);
    for (size_t i = 0; i < size; i++)
        text[i] = letters[random_between(0, (int64_t)strlen(letters) - 1)];
    return text;
}

char *repeated(const char *text, size_t count)
{
    struct text all = {};
    for (size_t i = 0; i < count; i++)
        text_put(&all, text);
    return text_keep(&all, &scratch);
}

void assert_contains(const char *text, const char *part)
{
    if (text == nullptr || strstr(text, part) == nullptr)
        fail_msg("expected \"%s\" in \"%s\"", part, text != nullptr ? text : "(null)");
}

const char *folder_make(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = arena_printf(&scratch, "%s/fcgilimit-unit-XXXXXX",
                                parent != nullptr && *parent == '/' ? parent : "/tmp");
    assert_non_null(mkdtemp(folder));
    return folder;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void folder_remove(const char *folder)
{
    assert_int_equal(nftw(folder, remove_entry, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS), 0);
}

const char *folder_write(const char *folder, const char *name, const char *content)
{
    const char *path = arena_printf(&scratch, "%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    assert(file != nullptr);
    fputs(content, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

struct sent_body {
    const char *bytes;
    size_t size;
    bool breaks;
};

static ssize_t read_piece(void *context, char *buffer, size_t size)
{
    struct sent_body *body = context;
    if (body->size == 0)
        return body->breaks ? -1 : 0;
    size = min_size(min_size(size, BODY_PIECE), body->size);
    memcpy(buffer, body->bytes, size);
    body->bytes += size;
    body->size -= size;
    return (ssize_t)size;
}

void request_give_body(struct request *request, const char *bytes, size_t size, bool breaks)
{
    struct sent_body *body = arena_alloc(&scratch, sizeof *body);
    *body = (struct sent_body){bytes, size, breaks};
    request->body.source = (struct body_source){read_piece, body};
}

struct request *request_with(const char *const *params)
{
    struct strings copy = {};
    do
        *ARENA_APPEND(&scratch, &copy) = *params;
    while (*params++ != nullptr);
    struct request *request = arena_alloc(&scratch, sizeof *request);
    request_init(request, &scratch, copy.items, false);
    request_give_body(request, "", 0, false);
    return request;
}

struct config *config_of(const char *content)
{
    static const char path[] = "/unit/test.ini";
    struct text bundle = {};
    text_add(&bundle, path, sizeof path);
    text_add(&bundle, content, strlen(content) + 1);
    struct config *config = config_load(path, &bundle);
    text_free(&bundle);
    assert_string_equal(text_string(&config->errors), "");
    return config;
}
