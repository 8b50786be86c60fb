#include "fetch/hop.h"

#include <curl/curl.h>
#include <string.h>

#include "util/text.h"

static const char *url_part(CURLU *url, struct arena *arena, CURLUPart part, unsigned flags)
{
    char *value = nullptr;
    curl_url_get(url, part, &value, flags);
    const char *kept = arena_string(arena, value != nullptr ? value : "");
    curl_free(value);
    return kept;
}

static const char *take_url(struct hop *hop, struct arena *arena, CURLU *url)
{
    const char *scheme = url_part(url, arena, CURLUPART_SCHEME, 0);
    if (!string_is(scheme, "http") && !string_is(scheme, "https"))
        return "only http and https URLs are fetched";
    hop->url = url_part(url, arena, CURLUPART_URL, 0);
    hop->origin = arena_printf(arena, "%s://%s:%s", scheme, url_part(url, arena, CURLUPART_HOST, 0),
                               url_part(url, arena, CURLUPART_PORT, CURLU_DEFAULT_PORT));
    curl_url_set(url, CURLUPART_USER, nullptr, 0);
    curl_url_set(url, CURLUPART_PASSWORD, nullptr, 0);
    hop->shown = url_part(url, arena, CURLUPART_URL, 0);
    return nullptr;
}

const char *hop_aim(struct hop *hop, struct arena *arena, const char *url)
{
    CURLU *parsed = curl_url();
    const CURLUcode code =
        curl_url_set(parsed, CURLUPART_URL, url, CURLU_GUESS_SCHEME | CURLU_NON_SUPPORT_SCHEME);
    const char *problem =
        code == CURLUE_OK ? take_url(hop, arena, parsed) : curl_url_strerror(code);
    curl_url_cleanup(parsed);
    return problem;
}

/* Any header might hold a secret, so it is the harmless ones that are listed. */
static bool is_harmless(const char *header)
{
    static const char *const names[] = {
        "Accept:", "Accept-Encoding:", "Accept-Language:", "Range:", "User-Agent:"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (string_after(header, names[i]) != nullptr)
            return true;
    }
    return false;
}

static bool is_not_about_body(const char *header)
{
    return string_after(header, "Content-") == nullptr;
}

static void keep_headers(struct hop *hop, struct arena *arena, bool (*keeps)(const char *))
{
    struct strings kept = {};
    for (size_t i = 0; i < hop->headers.count; i++) {
        if (keeps(hop->headers.items[i]))
            *ARENA_APPEND(arena, &kept) = hop->headers.items[i];
    }
    hop->headers = kept;
}

const char *hop_follow(struct hop *hop, struct arena *arena, int status, const char *location)
{
    const bool becomes_get = status == 303 ? strcmp(hop->method, "HEAD") != 0
                                           : status <= 302 && strcmp(hop->method, "POST") == 0;
    if (becomes_get) {
        hop->method = "GET";
        hop->body = nullptr;
        keep_headers(hop, arena, is_not_about_body);
    }
    const char *origin = hop->origin;
    const char *problem = hop_aim(hop, arena, location);
    if (problem != nullptr || string_is(origin, hop->origin))
        return problem;
    keep_headers(hop, arena, is_harmless);
    return hop->body != nullptr ? "the body would go to another origin" : nullptr;
}

bool hop_is_repeatable(const struct hop *hop)
{
    static const char *const idempotent[] = {"GET",     "HEAD",  "PUT",  "DELETE",
                                             "OPTIONS", "TRACE", nullptr};
    for (size_t i = 0; i < hop->headers.count; i++) {
        const char *key = string_after(hop->headers.items[i], "Idempotency-Key:");
        if (key != nullptr && key[strspn(key, " \t")] != '\0')
            return true;
    }
    return string_index(hop->method, idempotent, strcmp) >= 0;
}
