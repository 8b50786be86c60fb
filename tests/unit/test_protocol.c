/* Response heads, FastCGI packets, and the look at a request before libfcgi gets it. */
#include "app/output.h"
#include "app/packets.h"
#include "support.h"
#include "worker/peek.h"

static struct response parsed(const char *head)
{
    struct response response;
    assert_null(head_parse(&scratch, head, strlen(head), &response));
    return response;
}

TEST(a_head_ends_at_its_first_blank_line)
{
    static const char *const heads[] = {"A: b\r\n\r\n", "A: b\n\n", "A: b\r\nC: d\n\r\n", "\n"};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        const size_t size = strlen(heads[i]);
        const char *output = arena_printf(&scratch, "%sbody\n\n", heads[i]);
        assert_int_equal(head_size(output, size - 1, 0), 0);
        for (size_t from = 0; from < size; from++)
            assert_int_equal(head_size(output, strlen(output), from), size);
    }
}

TEST(a_status_is_given_or_implied)
{
    assert_int_equal(parsed("Content-Type: a/b\n\n").status, 200);
    assert_int_equal(parsed("location: /a\n\n").status, 302);
    assert_string_equal(parsed("Status: 404\n\n").reason, "");
    const struct response given = parsed("Location: /a\r\nSTATUS:201 Made\r\n\r\n");
    assert_true(given.status == 201 && given.status_given && given.headers.count == 1);
    const struct response nph = parsed("HTTP/1.1 418 Tea\r\nConnection: close\r\n\r\n");
    assert_true(nph.status == 418 && nph.headers.count == 0);
}

TEST(a_header_stays_on_one_line)
{
    const struct response response = parsed("A: b\n\tc\nD: e\rSet-Cookie: f\n\n");
    assert_string_equal(response_header(&response, "a"), "b \tc");
    assert_string_equal(response_header(&response, "d"), "e Set-Cookie: f");
}

TEST(a_broken_head_is_refused)
{
    static const char *const bad[] = {"<html>\n\n", "HTTP/1.1\n\n", "Status: 099\n\n",
                                      "Status: OK\n\n"};
    struct response response;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(head_parse(&scratch, bad[i], strlen(bad[i]), &response));
}

TEST(a_loose_head_is_tidied)
{
    const struct response response = parsed("A b: c\n: d\nstray\nStatus: 999Odd\r\r\nE : f\n\n");
    assert_true(response.status == 999 && response.headers.count == 1);
    assert_string_equal(response_header(&response, "E"), "f");
}

TEST(chunks_read_the_same_in_any_pieces)
{
    static const char body[] = "3\r\nabc\r\nA;x=1\r\n0123\r\n6789\n0\r\nTrailer: x\r\n\r\n";
    for (size_t piece = 1; piece < sizeof body; piece++) {
        struct chunk_reader reader = {};
        struct text content = {};
        for (size_t at = 0; at < strlen(body); at += piece) {
            const size_t size = min_size(piece, strlen(body) - at);
            char *bytes = arena_copy(&scratch, body + at, size);
            text_add(&content, bytes, chunks_decode(&reader, bytes, size));
        }
        assert_string_equal(text_keep(&content, &scratch), "abc0123\r\n6789");
        assert_int_equal(reader.state, CHUNKS_ENDED);
    }
    static const char *const bad[] = {"<html>", "1\r\nxyz\r\n", "fffffffffffffffff\r\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct chunk_reader reader = {};
        chunks_decode(&reader, arena_string(&scratch, bad[i]), strlen(bad[i]));
        assert_int_equal(reader.state, CHUNKS_BROKEN);
    }
}

static bool meets(const struct response *response, const char *text)
{
    struct response_tests tests = {};
    assert_null(response_tests_parse(&scratch, text, &tests));
    return response_passes_any(response, &tests);
}

TEST(a_response_is_tested_by_status_header_or_body)
{
    struct response response = parsed("Status: 303\nSet-Cookie: a=1\nSet-Cookie: id=7\n\n");
    response.body = "Welcome back";
    response.body_size = strlen("Welcome");
    assert_true(meets(&response, "200, 3xx") && !meets(&response, "302 2XX"));
    assert_true(meets(&response, "header:set-cookie=id=*") && !meets(&response, "header:A"));
    assert_true(meets(&response, "body:Welcome") && !meets(&response, "body:back"));
}

static const char *output_in_pieces(const struct text *reply, size_t piece_size)
{
    struct packet_reader reader = {};
    struct text output = {};
    for (size_t at = 0; at < reply->size; at += piece_size) {
        struct piece input = {reply->bytes + at, min_size(piece_size, reply->size - at)};
        struct piece content;
        enum reader_step step;
        while ((step = packet_reader_next(&reader, &input, &content)) == READER_CONTENT) {
            if (reader.head.type == FCGI_STDOUT)
                text_add(&output, content.bytes, content.size);
        }
        assert_int_equal(step, READER_NEEDS_MORE);
    }
    return text_keep(&output, &scratch);
}

TEST(packets_read_the_same_in_any_pieces)
{
    static const size_t sizes[] = {1, 3, 8, 9, 4096, 1000000};
    const char *body = repeated("0123456789", 14000);
    struct text reply = {};
    text_add(&reply, "\1\6\0\1\0\2\3\0hi...", 13);
    text_add(&reply, "\1\7\0\1\0\0\2\0..", 10);
    packets_write(&reply, 1, FCGI_STDERR, "oops", 4);
    packets_write(&reply, 1, FCGI_STDOUT, body, strlen(body));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_string_equal(output_in_pieces(&reply, sizes[i]),
                            arena_printf(&scratch, "hi%s", body));
    text_free(&reply);
}

TEST(a_reply_in_http_is_not_packets)
{
    char http[] = "HTTP/1.1 200 OK";
    struct piece input = {http, strlen(http)};
    struct piece content;
    assert_int_equal(packet_reader_next(&(struct packet_reader){}, &input, &content),
                     READER_BROKEN);
}

/* Its one param is split between two packets, within the length of the value. */
static struct piece request_of(size_t value_size)
{
    struct text params = {};
    packets_add_param(&params, arena_printf(&scratch, "A=%s", repeated("x", value_size)));
    struct text bytes = {};
    packets_write(&bytes, 1, FCGI_BEGIN_REQUEST, (char[8]){0, FCGI_RESPONDER}, 8);
    packets_write(&bytes, 1, FCGI_PARAMS, params.bytes, 3);
    packets_write(&bytes, 1, FCGI_PARAMS, params.bytes + 3, params.size - 3);
    packets_write(&bytes, 1, FCGI_PARAMS, "", 0);
    packets_write(&bytes, 1, FCGI_STDIN, "", 0);
    text_free(&params);
    const size_t size = bytes.size;
    return (struct piece){text_keep(&bytes, &scratch), size};
}

static enum peeked checked(const char *bytes, size_t size)
{
    struct peek_reply reply = {};
    const enum peeked found =
        peek_at_bytes((uint8_t *)arena_copy(&scratch, bytes, size), size, &reply);
    text_free(&reply.answer);
    return found;
}

TEST(a_peeked_request_is_whole_only_with_its_last_param)
{
    const struct piece request = request_of(200);
    for (size_t size = 0; size < request.size; size++)
        assert_int_equal(checked(request.bytes, size),
                         size < request.size - FCGI_HEADER_LEN ? PEEKED_PARTIAL : PEEKED_WHOLE);
    assert_int_equal(checked(request.bytes, request.size), PEEKED_WHOLE_NO_BODY);
    assert_int_equal(checked("\1\11\0\0\0\0\0\0", 8), PEEKED_NO_REQUEST);
}

TEST(a_request_that_libfcgi_would_choke_on_is_stopped)
{
    enum { FORMAT = 0, SIZE = 5, PARAMS_TYPE = 17, PARAMS_ID = 19, VALUE_LENGTH = 26 };
    static const size_t spoiled[] = {FORMAT, SIZE, PARAMS_TYPE, PARAMS_ID, VALUE_LENGTH};
    for (size_t i = 0; i < COUNT_OF(spoiled); i++) {
        const struct piece request = request_of(200);
        request.bytes[spoiled[i]] = 0x7f;
        assert_int_equal(checked(request.bytes, request.size), PEEKED_BROKEN);
    }
    assert_int_equal(checked(request_of(PARAMS_SIZE_MAX).bytes, PARAMS_SIZE_MAX), PEEKED_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_ends_at_its_first_blank_line),
        cmocka_unit_test(a_status_is_given_or_implied),
        cmocka_unit_test(a_header_stays_on_one_line),
        cmocka_unit_test(a_broken_head_is_refused),
        cmocka_unit_test(a_loose_head_is_tidied),
        cmocka_unit_test(chunks_read_the_same_in_any_pieces),
        cmocka_unit_test(a_response_is_tested_by_status_header_or_body),
        cmocka_unit_test(packets_read_the_same_in_any_pieces),
        cmocka_unit_test(a_reply_in_http_is_not_packets),
        cmocka_unit_test(a_peeked_request_is_whole_only_with_its_last_param),
        cmocka_unit_test(a_request_that_libfcgi_would_choke_on_is_stopped),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
