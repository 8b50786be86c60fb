/*
 * The answer, on its way from the app to the client. While it waits for the app, it sends on what
 * is buffered and listens to the web server. All for the client passes through delivery_send.
 */
#pragma once

#include "gateway/upload.h"

struct delivery {
    struct exchange *exchange;
    struct app_run *run;
    struct upload *upload;
    int64_t flush_at;  /* INT64_MAX while nothing is buffered */
    int64_t listen_at; /* INT64_MAX once `server_fd` is watched, or never will be */
    int server_fd;     /* -1 unless it is watched */
    bool has_begun;
    bool has_ended; /* the client has all of it, and the app works on */
};

void delivery_start(struct delivery *delivery, struct upload *upload);
/* Waits until there is a head and the server will take it. False if there will be none. */
bool delivery_head(struct delivery *delivery, struct response *response);
/* Waits for the next piece of the body. False at its end. */
bool delivery_next(struct delivery *delivery, struct piece *piece);
void delivery_send(struct delivery *delivery, struct piece piece);
/* Logs a failure, and marks the exchange if that has cut the answer short. */
void delivery_finish(const struct delivery *delivery, const struct app_result *result);
