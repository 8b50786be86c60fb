#include "gateway/preamble.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "app/records.h"

enum { USUAL_SIZE = 4096, BEGIN_SIZE = sizeof(FCGI_BeginRequestRecord) };

static bool take_length(const uint8_t **at, const uint8_t *end, size_t *length)
{
    const size_t size = *at < end && **at < 0x80 ? 1 : 4;
    if ((size_t)(end - *at) < size)
        return false;
    *length = *(*at)++ & 0x7fU;
    for (size_t i = 1; i < size; i++)
        *length = *length << 8 | *(*at)++;
    return true;
}

static bool pairs_fit(const uint8_t *at, const uint8_t *end)
{
    for (size_t name = 0, value = 0; at < end; at += name + value) {
        if (!take_length(&at, end, &name) || !take_length(&at, end, &value) ||
            name + value > (size_t)(end - at))
            return false;
    }
    return true;
}

static bool same_request(const uint8_t *record, const uint8_t *begin)
{
    return memcmp(record + 2, begin + 2, 2) == 0;
}

static enum preamble check_params(uint8_t *bytes, size_t size)
{
    uint8_t *joined = bytes + BEGIN_SIZE;
    struct record_head head;
    for (size_t at = BEGIN_SIZE; at + FCGI_HEADER_LEN <= size;) {
        if (!record_head_read(bytes + at, &head) || head.type != FCGI_PARAMS ||
            !same_request(bytes + at, bytes))
            return PREAMBLE_BROKEN;
        const size_t content = at + FCGI_HEADER_LEN;
        at = content + head.content + head.padding;
        if (at > PARAMS_SIZE_MAX)
            return PREAMBLE_TOO_LARGE;
        if (at > size)
            break;
        joined = (uint8_t *)memmove(joined, bytes + content, head.content) + head.content;
        if (head.content > 0)
            continue;
        /* libfcgi would take padding here for the start of the body. */
        if (head.padding != 0 || !pairs_fit(bytes + BEGIN_SIZE, joined))
            return PREAMBLE_BROKEN;
        const bool no_body = at + FCGI_HEADER_LEN <= size && record_head_read(bytes + at, &head) &&
                             head.type == FCGI_STDIN && head.content == 0 &&
                             same_request(bytes + at, bytes);
        return no_body ? PREAMBLE_WHOLE_NO_BODY : PREAMBLE_WHOLE;
    }
    return size >= PARAMS_SIZE_MAX ? PREAMBLE_TOO_LARGE : PREAMBLE_PARTIAL;
}

enum preamble preamble_check(uint8_t *bytes, size_t size)
{
    struct record_head head;
    if (size < FCGI_HEADER_LEN)
        return PREAMBLE_PARTIAL;
    if (!record_head_read(bytes, &head))
        return PREAMBLE_BROKEN;
    if (bytes[2] == 0 && bytes[3] == 0) {
        if (head.type != FCGI_GET_VALUES)
            return PREAMBLE_BROKEN;
        return size >= FCGI_HEADER_LEN + head.content + head.padding ? PREAMBLE_QUESTION
                                                                     : PREAMBLE_PARTIAL;
    }
    if (head.type != FCGI_BEGIN_REQUEST || head.content != sizeof(FCGI_BeginRequestBody) ||
        head.padding != 0)
        return PREAMBLE_BROKEN;
    /* For a role that it does not know, libfcgi would close the connection behind our back. */
    if (size >= BEGIN_SIZE &&
        (bytes[8] != 0 || (bytes[9] != FCGI_RESPONDER && bytes[9] != FCGI_AUTHORIZER)))
        return PREAMBLE_BROKEN;
    return check_params(bytes, size);
}

static void answer_question(int fd, uint8_t *bytes)
{
    static const char answer[] = "\1\12\0\0\0\22\0\0\17\1" FCGI_MPXS_CONNS "0";
    struct record_head head;
    record_head_read(bytes, &head);
    recv(fd, bytes, FCGI_HEADER_LEN + head.content + head.padding, MSG_DONTWAIT);
    send(fd, answer, sizeof answer - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void answer_too_large(int fd, uint8_t *bytes)
{
    static const char page[] = "Status: 431 Request Header Fields Too Large\r\n"
                               "Content-Type: text/plain\r\n\r\nThe headers are over 128 KiB.\n";
    static const char note[] = "fcgilimit: answered 431: the params are over 128 KiB\n";
    static const char end[sizeof(FCGI_EndRequestBody)];
    struct text out = {0};
    records_write(&out, FCGI_STDERR, note, sizeof note - 1);
    records_write(&out, FCGI_STDOUT, page, sizeof page - 1);
    records_write(&out, FCGI_STDOUT, "", 0);
    records_write(&out, FCGI_END_REQUEST, end, sizeof end);
    struct record_head head;
    for (size_t at = 0; at < out.size && record_head_read((uint8_t *)out.bytes + at, &head);
         at += FCGI_HEADER_LEN + head.content)
        memcpy(out.bytes + at + 2, bytes + 2, 2); /* the request's id */
    send(fd, out.bytes, out.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    text_free(&out);
}

enum preamble preamble_peek(int fd)
{
    uint8_t bytes[PARAMS_SIZE_MAX];
    for (size_t room = USUAL_SIZE;;) {
        const ssize_t size = recv(fd, bytes, room, MSG_PEEK | MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN ? PREAMBLE_NONE : PREAMBLE_BROKEN;
        const enum preamble found = preamble_check(bytes, (size_t)size);
        if (found == PREAMBLE_TOO_LARGE)
            answer_too_large(fd, bytes);
        if (found == PREAMBLE_QUESTION)
            answer_question(fd, bytes);
        else if (found == PREAMBLE_PARTIAL && (size_t)size == room && room < sizeof bytes)
            room = sizeof bytes;
        else
            return found;
    }
}
