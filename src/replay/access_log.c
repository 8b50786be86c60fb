/*
 *     [host[:port]] client ident user [02/Jan/2027:15:00:00[.250] +0000] "request" status bytes ...
 *
 * lighttpd puts the host where ident would be. A user's name may hold spaces.
 */
#include "replay/access_log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "request/address.h"
#include "util/clock.h"
#include "util/number.h"
#include "util/text.h"

enum { LEADING_WORDS_MAX = 12 };

/* Takes `fewest` to `most` digits and then `mark`, unless that is 0. -1 if they are not there. */
static int64_t take_digits(char **at, int fewest, int most, char mark)
{
    int64_t number = 0;
    int count = 0;
    for (; count < most && isdigit((unsigned char)**at); count++)
        number = number * 10 + (*(*at)++ - '0');
    if (count < fewest || (mark != '\0' && **at != mark))
        return -1;
    *at += mark != '\0';
    return number;
}

static int take_month(char **at)
{
    static const char names[] = "jan/feb/mar/apr/may/jun/jul/aug/sep/oct/nov/dec/";
    for (size_t month = 0; month < 12; month++) {
        if (strncasecmp(*at, names + 4 * month, 4) == 0) {
            *at += 4;
            return (int)month;
        }
    }
    return -1;
}

/* A log has few dates and many lines, so the last one is remembered. -1 for no such day. */
static int64_t start_of_day(int year, int month, int day)
{
    static thread_local struct {
        int key;
        int64_t start;
    } last;
    const int key = (year * 12 + month) * 100 + day;
    if (key != last.key) {
        struct tm date = {.tm_year = year - 1900, .tm_mon = month, .tm_mday = day};
        const int64_t start = timegm(&date) * SECOND;
        last.start = date.tm_mday == day ? start : -1;
        last.key = key;
    }
    return last.start;
}

static int64_t take_fraction(char **at)
{
    int64_t milliseconds = 0;
    if (**at != '.' && **at != ',')
        return 0;
    for (int64_t worth = 100; isdigit((unsigned char)*++*at); worth /= 10)
        milliseconds += worth * (**at - '0');
    return milliseconds;
}

/* Reads from just after "[" to just after "]". */
static bool take_time(char **at, int64_t *time)
{
    const int64_t day = take_digits(at, 1, 2, '/');
    const int month = day > 0 ? take_month(at) : -1;
    const int64_t year = take_digits(at, 4, 4, ':');
    const int64_t hour = take_digits(at, 1, 2, ':');
    const int64_t minute = take_digits(at, 2, 2, ':');
    const int64_t second = take_digits(at, 2, 2, '\0');
    const int64_t fraction = take_fraction(at);
    if (month < 0 || year <= 1970 || hour < 0 || hour > 23 || minute < 0 || minute > 59 ||
        second < 0 || second > 60)
        return false;
    *at += strspn(*at, " \t");
    int64_t east = 0;
    if (**at == '+' || **at == '-') {
        const int sign = *(*at)++ == '+' ? 1 : -1;
        const int64_t zone_hours = take_digits(at, 2, 2, '\0');
        *at += **at == ':';
        const int64_t zone_minutes = take_digits(at, 2, 2, '\0');
        if (zone_hours < 0 || zone_minutes < 0)
            return false;
        east = sign * (zone_hours * HOUR + zone_minutes * MINUTE);
    }
    const int64_t start = start_of_day((int)year, month, (int)day);
    *time = start + hour * HOUR + minute * MINUTE + second * SECOND + fraction - east;
    return start >= 0 && **at == ']' && *++*at != '\0';
}

static char *take_word(char **at)
{
    char *word = *at + strspn(*at, " \t");
    char *end = word + strcspn(word, " \t");
    *at = end + (*end != '\0');
    *end = '\0';
    return word;
}

/* Takes a field in double quotes, undoing \" \\ and \xHH. nullptr if there is none. */
static char *take_quoted(char **at)
{
    char *start = *at + strspn(*at, " \t");
    if (*start++ != '"')
        return nullptr;
    char *in = start + strcspn(start, "\"\\");
    char *out = in;
    /* Old servers did not escape quotes, so only one before a space closes the field. */
    for (; *in != '\0' && (*in != '"' || (in[1] != '\0' && in[1] != ' ' && in[1] != '\t')); in++) {
        if (in[0] == '\\' && in[1] == 'x' && isxdigit((unsigned char)in[2]) &&
            isxdigit((unsigned char)in[3])) {
            const long byte = strtol((char[]){in[2], in[3], '\0'}, nullptr, 16);
            *out++ = (char)(byte != 0 ? byte : '?');
            in += 3;
        } else {
            in += in[0] == '\\' && (in[1] == '"' || in[1] == '\\');
            *out++ = *in;
        }
    }
    *at = in + (*in != '\0');
    *out = '\0';
    return start;
}

static const char *unless_dash(const char *field)
{
    return field != nullptr && *field != '\0' && strcmp(field, "-") != 0 &&
                   strcmp(field, "\"\"") != 0
               ? field
               : nullptr;
}

static bool is_address(const char *word)
{
    return address_parse(word, &(struct address){});
}

static bool is_host_name(const char *word)
{
    const char *c = word;
    while (isalnum((unsigned char)*c) || (*c != '\0' && strchr(".-_:@", *c) != nullptr))
        c++;
    return *c == '\0' && isalnum((unsigned char)*word);
}

static bool read_leading_words(char *lead, struct access *access)
{
    char *words[LEADING_WORDS_MAX];
    size_t count = 0;
    while (count < LEADING_WORDS_MAX && *(words[count] = take_word(&lead)) != '\0')
        count++;
    if (count < 3)
        return false;
    size_t client = 0;
    if (count > 3 && strcmp(words[1], "-") != 0 && strcmp(words[count - 2], "-") == 0)
        client = count - 3;
    else if (count > 4 && is_address(words[1]) && strcmp(words[2], "-") == 0)
        client = 1;
    for (size_t i = client + 3; i < count; i++) /* put a name with spaces together again */
        words[i - 1][strlen(words[i - 1])] = ' ';
    access->client = words[client];
    access->host = client > 0 ? words[client - 1] : unless_dash(words[1]);
    access->user = unless_dash(words[client + 2]);
    const bool plausible = count - client == 3 || strcmp(words[1], "-") == 0;
    return (plausible && is_host_name(access->client)) || is_address(access->client);
}

static bool read_request(char *request, struct access *access)
{
    access->method = take_word(&request);
    char *protocol = strrchr(request, ' ');
    if (protocol != nullptr && string_after(protocol + 1, "HTTP/") != nullptr)
        *protocol = '\0';
    access->target = request + strspn(request, " ");
    return isalpha((unsigned char)*access->method) && *access->target != '\0';
}

const char *access_parse(char *line, struct access *access)
{
    *access = (struct access){};
    char *bracket = line;
    char *at = nullptr;
    do {
        bracket = strchr(bracket, '[');
        if (bracket == nullptr)
            return "no time such as [02/Jan/2027:15:00:00 +0000]";
        at = ++bracket;
    } while (!take_time(&at, &access->time));
    bracket[-1] = '\0';
    if (!read_leading_words(line, access))
        return "no client, ident and user before the time";
    char *request = take_quoted(&at);
    if (request == nullptr || !read_request(request, access))
        return "no request such as \"GET /path HTTP/1.1\"";
    at += strspn(at, " \t");
    access->status = (int)take_digits(&at, 3, 3, '\0');
    if (access->status < 0)
        return "no status after the request";
    char *bytes = take_word(&at);
    access->bytes = max64(take_digits(&bytes, 1, 15, '\0'), 0);
    access->referer = unless_dash(take_quoted(&at));
    access->agent = unless_dash(take_quoted(&at));
    access->forwarded = unless_dash(take_quoted(&at));
    return nullptr;
}
