#include "worker/peek.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "app/packets.h"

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

static size_t packet_size(const struct packet_head *head)
{
    return FCGI_HEADER_LEN + head->content + head->padding;
}

static bool is_begin(const struct packet_head *head)
{
    return head->type == FCGI_BEGIN_REQUEST && head->request != FCGI_NULL_REQUEST_ID &&
           head->content == sizeof(FCGI_BeginRequestBody) && head->padding == 0;
}

static enum peeked end_unserved(const uint8_t *begin, size_t size, uint8_t protocol_status,
                                struct peek_reply *reply)
{
    const FCGI_BeginRequestRecord *packet = (const FCGI_BeginRequestRecord *)begin;
    const FCGI_EndRequestBody end = {.protocolStatus = protocol_status};
    packets_write(&reply->answer, packet->header.requestIdB1 << 8 | packet->header.requestIdB0,
                  FCGI_END_REQUEST, (const char *)&end, sizeof end);
    reply->size = size;
    reply->closes = (packet->body.flags & FCGI_KEEP_CONN) == 0;
    return PEEKED_NO_REQUEST;
}

static enum peeked refuse_as_too_large(const uint8_t *begin, int request, struct peek_reply *reply)
{
    static const char page[] = "Status: 431 Request Header Fields Too Large\r\n"
                               "Content-Type: text/plain\r\n\r\nThe headers are over 128 KiB.\n";
    static const char note[] = "fcgilimit: answered 431: the params are over 128 KiB\n";
    packets_write(&reply->answer, request, FCGI_STDERR, note, sizeof note - 1);
    packets_write(&reply->answer, request, FCGI_STDOUT, page, sizeof page - 1);
    packets_write(&reply->answer, request, FCGI_STDOUT, "", 0);
    end_unserved(begin, 0, FCGI_REQUEST_COMPLETE, reply);
    return PEEKED_TOO_LARGE;
}

static bool is_empty_body(const uint8_t *bytes, size_t size, int request)
{
    struct packet_head head;
    return size == FCGI_HEADER_LEN && packet_head_read(bytes, &head) && head.type == FCGI_STDIN &&
           head.content == 0 && head.request == request;
}

/* libfcgi refuses a second BEGIN and skips its packets, but loses its way after an empty one. */
static bool can_be_skipped(const struct packet_head *head)
{
    if (head->type == FCGI_BEGIN_REQUEST)
        return is_begin(head);
    return head->request != FCGI_NULL_REQUEST_ID && head->content > 0;
}

static enum peeked check_params(uint8_t *bytes, size_t size, int request, struct peek_reply *reply)
{
    uint8_t *joined = bytes + BEGIN_SIZE;
    struct packet_head head;
    for (size_t at = BEGIN_SIZE; at + FCGI_HEADER_LEN <= size;) {
        if (!packet_head_read(bytes + at, &head))
            return PEEKED_BROKEN;
        const size_t content = at + FCGI_HEADER_LEN;
        at += packet_size(&head);
        if (at > PARAMS_SIZE_MAX)
            return refuse_as_too_large(bytes, request, reply);
        if (at > size)
            break;
        if (head.request != request && can_be_skipped(&head))
            continue;
        if (head.request == request && head.type == FCGI_ABORT_REQUEST)
            return end_unserved(bytes, at, FCGI_REQUEST_COMPLETE, reply);
        if (head.request != request || head.type != FCGI_PARAMS)
            return PEEKED_BROKEN;
        joined = (uint8_t *)memmove(joined, bytes + content, head.content) + head.content;
        if (head.content > 0)
            continue;
        /* libfcgi would take padding here for the start of the body. */
        if (head.padding != 0 || !pairs_fit(bytes + BEGIN_SIZE, joined))
            return PEEKED_BROKEN;
        return is_empty_body(bytes + at, size - at, request) ? PEEKED_WHOLE_NO_BODY : PEEKED_WHOLE;
    }
    return size >= PARAMS_SIZE_MAX ? refuse_as_too_large(bytes, request, reply) : PEEKED_PARTIAL;
}

/* The number of requests at once is the config's business, so only one of the three is told. */
static void answer_management(const struct packet_head *head, const uint8_t *content,
                              struct text *answer)
{
    if (head->type != FCGI_GET_VALUES) {
        const FCGI_UnknownTypeBody body = {.type = (uint8_t)head->type};
        packets_write(answer, 0, FCGI_UNKNOWN_TYPE, (const char *)&body, sizeof body);
        return;
    }
    struct text values = {};
    if (memmem(content, head->content, FCGI_MPXS_CONNS, strlen(FCGI_MPXS_CONNS)) != nullptr)
        packets_add_param(&values, FCGI_MPXS_CONNS "=0");
    packets_write(answer, 0, FCGI_GET_VALUES_RESULT, text_string(&values), values.size);
    text_free(&values);
}

enum peeked peek_at_bytes(uint8_t *bytes, size_t size, struct peek_reply *reply)
{
    struct packet_head head;
    if (size < FCGI_HEADER_LEN)
        return PEEKED_PARTIAL;
    if (!packet_head_read(bytes, &head))
        return PEEKED_BROKEN;
    if (size < packet_size(&head))
        return PEEKED_PARTIAL;
    if (head.request == FCGI_NULL_REQUEST_ID || head.type != FCGI_BEGIN_REQUEST) {
        /* The packets of a request that is over are ignored, as the specification asks. */
        if (head.request == FCGI_NULL_REQUEST_ID)
            answer_management(&head, bytes + FCGI_HEADER_LEN, &reply->answer);
        reply->size = packet_size(&head);
        return PEEKED_NO_REQUEST;
    }
    if (!is_begin(&head))
        return PEEKED_BROKEN;
    const int role = bytes[FCGI_HEADER_LEN] << 8 | bytes[FCGI_HEADER_LEN + 1];
    if (role != FCGI_RESPONDER && role != FCGI_AUTHORIZER)
        return end_unserved(bytes, BEGIN_SIZE, FCGI_UNKNOWN_ROLE, reply);
    return check_params(bytes, size, head.request, reply);
}

/* A connection serves one request at a time. */
static enum peeked peek_at_bytes_beside(int request, uint8_t *bytes, size_t size,
                                        struct peek_reply *reply)
{
    struct packet_head head;
    if (size < FCGI_HEADER_LEN || !packet_head_read(bytes, &head) || size < packet_size(&head))
        return peek_at_bytes(bytes, size, reply);
    if (head.type == FCGI_BEGIN_REQUEST && head.request != FCGI_NULL_REQUEST_ID) {
        if (!is_begin(&head))
            return PEEKED_BROKEN;
        end_unserved(bytes, BEGIN_SIZE, FCGI_CANT_MPX_CONN, reply);
        reply->closes = false;
        return PEEKED_NO_REQUEST;
    }
    const enum peeked found = peek_at_bytes(bytes, size, reply);
    return head.type == FCGI_ABORT_REQUEST && head.request == request ? PEEKED_ABORT : found;
}

/* Returns whether the connection stays open. */
static bool send_reply(int fd, struct peek_reply *reply)
{
    /* Over TCP, to close with bytes unread would reset the connection and lose the answer. */
    if (reply->size > 0) {
        const size_t unwanted = reply->closes ? PARAMS_SIZE_MAX : reply->size;
        void *room = alloc_resize(nullptr, unwanted, 1);
        recv(fd, room, unwanted, MSG_DONTWAIT);
        free(room);
    }
    const size_t size = reply->answer.size;
    const bool sent = size == 0 || send(fd, reply->answer.bytes, size,
                                        MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)size;
    text_free(&reply->answer);
    return sent && !reply->closes;
}

/* Sets `is_cramped` if more room would show more. */
static enum peeked peek_with_room(int fd, int request, size_t room, bool *is_cramped)
{
    /* On the stack it would stay resident for as long as the thread lives. */
    uint8_t *bytes = alloc_resize(nullptr, room, 1);
    const ssize_t size = recv(fd, bytes, room, MSG_PEEK | MSG_DONTWAIT);
    enum peeked found = size < 0 && errno == EAGAIN ? PEEKED_NOTHING : PEEKED_BROKEN;
    struct peek_reply reply = {};
    if (size > 0 && request != FCGI_NULL_REQUEST_ID)
        found = peek_at_bytes_beside(request, bytes, (size_t)size, &reply);
    else if (size > 0)
        found = peek_at_bytes(bytes, (size_t)size, &reply);
    free(bytes);
    *is_cramped = found == PEEKED_PARTIAL && (size_t)size == room && room < PARAMS_SIZE_MAX;
    return send_reply(fd, &reply) ? found : PEEKED_BROKEN;
}

enum peeked peek_beside(int fd, int request)
{
    for (size_t room = USUAL_SIZE;;) {
        bool is_cramped = false;
        const enum peeked found = peek_with_room(fd, request, room, &is_cramped);
        if (is_cramped)
            room = PARAMS_SIZE_MAX;
        else if (found != PEEKED_NO_REQUEST)
            return found;
    }
}

enum peeked peek_at_socket(int fd)
{
    return peek_beside(fd, FCGI_NULL_REQUEST_ID);
}
