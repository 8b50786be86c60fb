#include "request/accept.h"

#include <stdlib.h>
#include <string.h>

#include "util/text.h"

/* Of two ranges with one weight, the one named first wins. */
static double weight_at(const char *accept, const char *range)
{
    const char *weight = memmem(range, strcspn(range, ","), "q=", 2);
    return (weight != nullptr ? strtod(weight + 2, nullptr) : 1) - (double)(range - accept) * 1e-9;
}

/* Of the first range that holds `word`; 0 if none does. */
static double weight_of(const char *accept, const char *word)
{
    const char *at = strcasestr(accept, word);
    return at != nullptr ? weight_at(accept, at) : 0;
}

static bool prefers_html(const char *accept)
{
    const char *best = "";
    double most = 0;
    for (const char *range = accept; *(range += strspn(range, ", \t")) != '\0';
         range += strcspn(range, ",")) {
        const double weight = weight_at(accept, range) - (*range == '*' ? 1e-4 : 0);
        best = weight > most ? range : best;
        most = weight > most ? weight : most;
    }
    return string_after(best, "text/html") || string_after(best, "application/xhtml+xml");
}

enum format accept_format(const struct request *request)
{
    const char *agent = request_param(request, "HTTP_USER_AGENT");
    if (agent != nullptr && (string_after(agent, "git/") || string_after(agent, "JGit/")))
        return FORMAT_TEXT; /* git shows no other kind */
    const char *accept = request_param(request, "HTTP_ACCEPT");
    if (accept == nullptr)
        return FORMAT_JSON;
    if (prefers_html(accept))
        return FORMAT_HTML;
    const double text = weight_of(accept, "text/plain");
    return text > 0 && text > weight_of(accept, "json") ? FORMAT_TEXT : FORMAT_JSON;
}
