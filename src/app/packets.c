#include "app/packets.h"

#include <string.h>

#include "util/number.h"

enum { SHORT_LENGTH_MAX = 127 };

bool packet_head_read(const uint8_t bytes[FCGI_HEADER_LEN], struct packet_head *head)
{
    *head = (struct packet_head){bytes[1], bytes[2] << 8 | bytes[3],
                                 (size_t)bytes[4] << 8 | bytes[5], bytes[6]};
    return bytes[0] == FCGI_VERSION_1;
}

void packets_write(struct text *out, int request, int type, const char *content, size_t size)
{
    do {
        const size_t part = min_size(size, FCGI_MAX_LENGTH);
        const uint8_t head[FCGI_HEADER_LEN] = {FCGI_VERSION_1,          (uint8_t)type,
                                               (uint8_t)(request >> 8), (uint8_t)request,
                                               (uint8_t)(part >> 8),    (uint8_t)part};
        text_add(out, (const char *)head, sizeof head);
        text_add(out, content, part);
        content += part;
        size -= part;
    } while (size > 0);
}

static void add_length(struct text *content, size_t length)
{
    const uint8_t bytes[] = {(uint8_t)(length >> 24 | 0x80), (uint8_t)(length >> 16),
                             (uint8_t)(length >> 8), (uint8_t)length};
    const size_t size = length <= SHORT_LENGTH_MAX ? 1 : sizeof bytes;
    text_add(content, (const char *)bytes + sizeof bytes - size, size);
}

void packets_add_param(struct text *content, const char *param)
{
    const size_t name_size = strcspn(param, "=");
    const char *value = param + name_size + 1;
    add_length(content, name_size);
    add_length(content, strlen(value));
    text_add(content, param, name_size);
    text_put(content, value);
}

static struct piece take(struct piece *input, size_t most)
{
    const struct piece taken = {input->bytes, min_size(input->size, most)};
    input->bytes += taken.size;
    input->size -= taken.size;
    return taken;
}

enum reader_step packet_reader_next(struct packet_reader *reader, struct piece *input,
                                    struct piece *content)
{
    struct packet_head *head = &reader->head;
    while (input->size > 0) {
        if (head->content > 0) {
            *content = take(input, head->content);
            head->content -= content->size;
            return READER_CONTENT;
        }
        head->padding -= take(input, head->padding).size;
        const struct piece part = take(input, FCGI_HEADER_LEN - reader->head_size);
        memcpy(reader->head_bytes + reader->head_size, part.bytes, part.size);
        reader->head_size = (reader->head_size + part.size) % FCGI_HEADER_LEN;
        if (part.size > 0 && reader->head_size == 0 && !packet_head_read(reader->head_bytes, head))
            return READER_BROKEN;
    }
    return READER_NEEDS_MORE;
}
