#include "worker/worker.h"

#include <errno.h>
#include <fcgiapp.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "util/log.h"
#include "worker/last_good.h"
#include "worker/pool.h"

enum { STOPPING_LOOK_INTERVAL = 5, MALLOC_ARENAS = 4 };

/* SIGUSR1 is FastCGI's own word for stop. SIGHUP is taken so that a habit does no harm. */
static sigset_t block_signals(void)
{
    static const int taken[] = {SIGTERM, SIGINT, SIGUSR1, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&signals, taken[i]);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

static int wait_for_signal(const sigset_t *signals, int64_t patience)
{
    const int signal =
        sigtimedwait(signals, nullptr, &(struct timespec){.tv_nsec = patience * 1000000});
    return signal < 0 || signal == SIGHUP ? 0 : signal;
}

static int serve(const struct listener *listener, struct reloader *reloader, int threads,
                 const sigset_t *signals)
{
    struct pool *pool =
        pool_start(listener, (struct responder){reloader, listener->was_spawned}, threads);
    if (pool == nullptr) {
        log_line("cannot start: %s", strerror(errno));
        return EX_OSERR;
    }
    while (wait_for_signal(signals, RELOAD_POLL_INTERVAL) == 0)
        pool_tend(pool, (int)reloader_poll(reloader)->server.threads);
    pool_stop(pool);
    while (!pool_is_idle(pool)) {
        if (wait_for_signal(signals, STOPPING_LOOK_INTERVAL) == SIGINT) /* a second Ctrl-C */
            _exit(EX_TEMPFAIL);
    }
    pool_free(pool);
    return EX_OK;
}

static bool stderr_leads_nowhere(void)
{
    struct stat error;
    struct stat null;
    return fstat(STDERR_FILENO, &error) == 0 && stat("/dev/null", &null) == 0 &&
           S_ISCHR(error.st_mode) && error.st_rdev == null.st_rdev;
}

static int listen_and_serve(const char *config_file, struct config *config, bool is_copy,
                            const char *address)
{
    const sigset_t signals = block_signals();
    struct listener listener;
    const char *problem = listener_open(&listener, address);
    int status = EX_UNAVAILABLE;
    if (problem != nullptr) {
        log_line("cannot listen on %s: %s", address != nullptr ? address : "the given socket",
                 problem);
        config_free(config);
    } else {
        if (listener.was_spawned && stderr_leads_nowhere())
            log_hold_for_requests();
        struct reloader *reloader = reloader_open(config_file, config, is_copy);
        status = serve(&listener, reloader, (int)config->server.threads, &signals);
        reloader_close(reloader);
    }
    listener_close(&listener);
    return status;
}

int worker_run(const char *config_file, const char *address)
{
    process_prepare();
    mallopt(M_ARENA_MAX, MALLOC_ARENAS); /* or memory grows with the threads */
    struct text errors = {};
    struct config *config = address == nullptr ? last_good_load(config_file, &errors)
                                               : config_load(config_file, nullptr);
    const bool is_copy = errors.size > 0;
    text_free(&errors);
    if (config->errors.size == 0 && FCGX_Init() == 0)
        return listen_and_serve(config_file, config, is_copy, address);
    fputs(text_string(&config->errors), stderr);
    config_free(config);
    return EX_CONFIG;
}
