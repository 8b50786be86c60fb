/*
 * The answer, on its way from the app to the client. While it waits for the app, it sends on what
 * is buffered and listens to the web server. All for the client passes through download_send.
 */
#pragma once

#include "gateway/upload.h"

struct download {
    struct exchange *exchange;
    struct app_run *run;
    struct upload *upload;
    int64_t flush_at;  /* INT64_MAX while nothing is buffered */
    int64_t listen_at; /* INT64_MAX once `server_fd` is watched, or never will be */
    int server_fd;     /* -1 unless it is watched */
    bool has_begun;
    bool has_ended; /* the client has all of it, and the app works on */
};

void download_start(struct download *download, struct upload *upload);
/* Waits until there is a head and the server will take it. False if there will be none. */
bool download_head(struct download *download, struct response *response);
/* Waits for the next piece of the body. False at its end. */
bool download_next(struct download *download, struct piece *piece);
void download_send(struct download *download, struct piece piece);
/* Logs a failure, and marks the exchange if that has cut the answer short. */
void download_finish(const struct download *download, const struct app_result *result);
