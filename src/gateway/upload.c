#include "gateway/upload.h"

#include <errno.h>
#include <string.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/thread.h"

enum {
    PIECE_SIZE = 32 * 1024,
    /* A child that the app left behind may hold its input open, and never read it. */
    LOOK_INTERVAL = 50,
    /* For a client to finish sending what the app did not want. */
    DRAIN_PATIENCE = 10000,
};

static void announce_all_read(struct upload *upload)
{
    if (atomic_exchange(&upload->is_reading, false))
        sem_post(&upload->all_read);
}

static void spool_if_hurried(struct upload *upload)
{
    if (!upload->must_hurry || !upload->is_reading)
        return;
    char piece[PIECE_SIZE];
    for (ssize_t size; (size = request_read(upload->run->call.request, piece, sizeof piece)) > 0;) {
        app_restart_timeout(upload->run);
        if (upload->spool_error != 0)
            continue;
        if (upload->spool == NULL)
            upload->spool = file_scratch();
        if (upload->spool == NULL || fwrite(piece, (size_t)size, 1, upload->spool) != 1)
            upload->spool_error = errno;
    }
    if (upload->spool != NULL && fseek(upload->spool, 0, SEEK_SET) != 0)
        upload->spool_error = errno;
    announce_all_read(upload);
}

/* As request_read. */
static ssize_t next_piece(struct upload *upload, char piece[PIECE_SIZE])
{
    spool_if_hurried(upload);
    const size_t size = upload->spool != NULL ? fread(piece, 1, PIECE_SIZE, upload->spool) : 0;
    if (upload->spool_error != 0 || (upload->spool != NULL && ferror(upload->spool)))
        return -1;
    return size > 0 ? (ssize_t)size : request_read(upload->run->call.request, piece, PIECE_SIZE);
}

/* False if the app takes no more. */
static bool send_piece(struct upload *upload, const char *bytes, size_t size)
{
    app_queue_input(upload->run, bytes, size);
    enum app_progress progress = APP_NOT_YET;
    while ((progress = app_send_input(upload->run, LOOK_INTERVAL)) == APP_NOT_YET &&
           !upload->app_is_done)
        spool_if_hurried(upload);
    return progress == APP_READY;
}

static void *carry_body(void *argument)
{
    struct upload *upload = argument;
    long long missing = request_content_length(upload->run->call.request);
    char piece[PIECE_SIZE];
    bool wanted = true;
    ssize_t size = 0;
    /* What the app does not want is still read: some servers take no answer until it is. */
    while ((size = next_piece(upload, piece)) > 0) {
        missing -= size;
        wanted = wanted && send_piece(upload, piece, (size_t)size);
    }
    announce_all_read(upload);
    if (size < 0 || missing > 0) {
        upload->body_broke = wanted && !upload->app_is_done;
        if (upload->body_broke)
            app_abort(upload->run);
    } else if (wanted) {
        send_piece(upload, "", 0);
    }
    sem_post(&upload->done);
    return NULL;
}

void upload_start(struct upload *upload, struct app_run *run)
{
    *upload = (struct upload){.run = run};
    if (run->stopped || run->input < 0)
        return;
    sem_init(&upload->all_read, 0, 0);
    sem_init(&upload->done, 0, 0);
    upload->is_reading = true;
    upload->has_thread = thread_start(&upload->thread, carry_body, upload);
    if (!upload->has_thread)
        app_fail(run, 503, "cannot start a thread for the body: %s", strerror(errno));
}

bool upload_hurry(struct upload *upload)
{
    upload->must_hurry = true;
    while (upload->is_reading && !upload->run->stopped)
        thread_wait(&upload->all_read, app_time_left(upload->run, clock_boot()));
    return !upload->run->stopped;
}

void upload_finish(struct upload *upload, struct exchange *exchange)
{
    if (!upload->has_thread)
        return;
    struct app_run *run = upload->run;
    upload->app_is_done = true;
    if (!thread_wait(&upload->done, run->stopped ? LOOK_INTERVAL : DRAIN_PATIENCE))
        exchange->steps->stop_reading(exchange);
    pthread_join(upload->thread, NULL);
    if (upload->spool != NULL)
        fclose(upload->spool);
    if (upload->spool_error != 0)
        app_fail(run, 503, "cannot keep the body in $TMPDIR or /var/tmp: %s",
                 strerror(upload->spool_error));
    else if (upload->body_broke && request_is_too_large(run->call.request))
        app_fail(run, 413, "the request's body is over FCGILIMIT_MAX_BODY");
    else if (upload->body_broke)
        app_fail(run, 400, "the request's body broke off");
}
