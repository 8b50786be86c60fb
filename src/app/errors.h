/* An app's standard error, on its way to the log. */
#pragma once

#include "app/packets.h"

/* Starts zeroed. */
struct error_stream {
    size_t logged;
    size_t mark_matched;
};

/* Spoils the piece. */
void errors_log(struct error_stream *stream, struct piece piece);
/*
 * Takes over a pipe that a script's background job still holds, and logs what comes until the job
 * lets go. Were it closed, the job's next word would end it with SIGPIPE.
 */
void errors_adopt(int fd);
