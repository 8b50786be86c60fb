/*
 * Runs a CGI program, by RFC 3875. It gets a process group of its own, so that a timeout ends its
 * children too. Otherwise it is left to finish, as under a web server: it may close its output and
 * work on, and a background job that has let go of that output is its own business.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/driver.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

/* Between SIGTERM and SIGKILL, for a script to remove its lock files. */
enum { GRACE_TIME = 500 };
/* cgit writes a page a few bytes at a time. To be woken for each costs more than the page does. */
enum { DRIBBLE_SIZE = 512, DRIBBLES_BEFORE_REST = 2, REST_TIME = 2 };

/* The script's own, unless fcgiwrap's FCGI_CHDIR names another, or with "-" none. */
static const char *working_folder(const struct app_call *call)
{
    const char *wanted = request_first_param(call->request, "FCGI_CHDIR");
    if (wanted == nullptr)
        return path_folder(call->request->arena, call->route->script);
    return strcmp(wanted, "-") == 0 ? "." : wanted;
}

/* Returns 0 or an errno. `ends` become the script's standard input, output and error. */
static int spawn(const struct app_call *call, const int ends[3], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++) {
        if (ends[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, ends[fd], fd);
        else
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDONLY, 0);
    }
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    posix_spawn_file_actions_addchdir_np(&actions, working_folder(call));

    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    const char **arguments = arguments_for(call);
    const int error = posix_spawn(pid, arguments[0], &actions, &attributes, (void *)arguments,
                                  (void *)environment_for(call));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool open_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    return true;
}

/* Plain CGI will not be there to read a background job's errors, so it shares the server's log. */
static bool open_errors(const struct app_call *call, int *read_end, int *write_end)
{
    if (call->is_plain_cgi)
        return (*write_end = dup(STDERR_FILENO)) >= 0;
    return open_pipe(read_end, write_end);
}

static void start(struct app_run *run)
{
    const struct app_call *call = &run->call;
    int ends[3] = {-1, -1, -1};
    const bool piped = (!request_has_body(call->request) || open_pipe(&ends[0], &run->input)) &&
                       open_pipe(&run->watches[WATCH_OUTPUT].fd, &ends[1]) &&
                       open_errors(call, &run->watches[WATCH_ERRORS].fd, &ends[2]);
    const int error = piped ? spawn(call, ends, &run->pid) : errno;
    for (int i = 0; i < 3; i++)
        close_fd(&ends[i]);
    if (error != 0)
        app_fail(run, 502, "cannot run it: %s%s", strerror(error),
                 error == ENOENT || error == ENOEXEC
                     ? "; check its #! line, and that its line ends are not CRLF"
                     : "");
}

static void queue_input(struct app_run *run, const char *bytes, size_t size)
{
    if (size > 0)
        text_add(&run->queued_input, bytes, size);
    else
        close_fd(&run->input);
}

static void signal_group(const struct app_run *run, int signal)
{
    assert(run->pid > 1);
    kill(-run->pid, signal);
}

static bool watch_for_exit(struct app_run *run)
{
    if (run->watches[WATCH_EXIT].fd < 0)
        run->watches[WATCH_EXIT].fd = (int)syscall(SYS_pidfd_open, run->pid, 0);
    return run->watches[WATCH_EXIT].fd >= 0;
}

/* Leaves the process unreaped, so that its id, which is also its group's, stays ours to signal. */
static void look_for_exit(struct app_run *run)
{
    siginfo_t info = {};
    if (waitid(P_PID, (id_t)run->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0)
        run->stage = info.si_code == CLD_EXITED ? APP_EXITED : APP_DIED;
    else if (!watch_for_exit(run))
        app_fail(run, 502, "cannot wait for it: %s", strerror(errno));
    else if (run->output_closed == 0 && !run->output_unwanted)
        run->output_closed = clock_boot();
}

/* Reads what the last poll found, and closes a pipe that has ended. */
static struct piece read_pipe(struct app_run *run, enum app_watch watch)
{
    struct pollfd *source = &run->watches[watch];
    if (source->fd < 0 || source->revents == 0)
        return (struct piece){};
    char *buffer = run->call.buffer;
    const ssize_t size = source->revents & POLLIN ? read(source->fd, buffer, APP_BUFFER_SIZE) : 0;
    if (size <= 0)
        close_fd(&source->fd);
    return (struct piece){buffer, (size_t)max64(size, 0)};
}

/* While it rests, only the end of the output wakes it. */
static bool poll_or_rest(struct app_run *run, struct wakeup *wakeup)
{
    struct pollfd *output = &run->watches[WATCH_OUTPUT];
    const bool rests = run->rest_until != 0 && clock_boot() < run->rest_until;
    output->events = rests ? 0 : POLLIN;
    if (rests)
        wakeup->at = min64(wakeup->at, run->rest_until);
    const bool has_news = app_poll(run, wakeup);
    if (rests && output->revents != 0)
        output->revents = POLLIN;
    return has_news;
}

static struct piece read_output(struct app_run *run, struct wakeup *wakeup)
{
    struct piece output = {};
    int *fd = &run->watches[WATCH_OUTPUT].fd;
    if (run->output_unwanted && *fd >= 0) {
        /* The script learns of it at its next write. One that has written all can still save. */
        close_fd(fd);
    } else if (poll_or_rest(run, wakeup)) {
        errors_log(&run->errors, read_pipe(run, WATCH_ERRORS));
        output = read_pipe(run, WATCH_OUTPUT);
    }
    if (output.size > 0 && output.size < DRIBBLE_SIZE && ++run->dribbles >= DRIBBLES_BEFORE_REST) {
        run->dribbles = 0;
        run->rest_until = clock_boot() + REST_TIME;
    }
    if (*fd < 0 && !run->stopped)
        look_for_exit(run);
    return output;
}

static void terminate(struct app_run *run)
{
    signal_group(run, SIGTERM);
    close_fd(&run->watches[WATCH_OUTPUT].fd);
    watch_for_exit(run);
    poll(&(struct pollfd){.fd = run->watches[WATCH_EXIT].fd, .events = POLLIN}, 1, GRACE_TIME);
    signal_group(run, SIGKILL);
    kill(run->pid, SIGKILL); /* it may have left its group */
}

/* Logs the errors that are left. If a background job may write more, the pipe stays open for it. */
static void let_go(struct app_run *run)
{
    if (run->stopped)
        terminate(run);
    struct pollfd *errors = &run->watches[WATCH_ERRORS];
    if (errors->fd >= 0 && poll(errors, 1, 0) > 0)
        errors_log(&run->errors, read_pipe(run, WATCH_ERRORS));
    if (errors->fd >= 0 && (errors->revents & POLLHUP) == 0 && !run->stopped) {
        errors_adopt(errors->fd);
        errors->fd = -1;
    }
}

/* A child starts out with its parent's peak, so only one that is larger tells anything. */
static int64_t peak_memory(const struct rusage *child)
{
    static _Atomic long own_peak;
    struct rusage own;
    if (child->ru_maxrss > own_peak && getrusage(RUSAGE_SELF, &own) == 0)
        own_peak = own.ru_maxrss;
    return child->ru_maxrss > own_peak ? INT64_C(1024) * child->ru_maxrss : 1;
}

static void reap(struct app_run *run, const char *missing)
{
    int status = 0;
    struct rusage used = {};
    while (wait4(run->pid, &status, 0, &used) < 0 && errno == EINTR) {
    }
    const int64_t cpu_us = (int64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                           used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    run->result.cpu_ms = divide_up(cpu_us, 1000);
    run->result.memory = peak_memory(&used);
    if (WIFSIGNALED(status) && !run->output_unwanted)
        app_fail(run, 502, "it was ended by signal %d", WTERMSIG(status));
    else if (missing != nullptr)
        app_fail(run, 502, "it exited with status %d before %s", WEXITSTATUS(status), missing);
}

const struct app_driver cgi_driver = {start, queue_input, read_output, let_go, reap};
