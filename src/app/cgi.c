/*
 * The script gets a process group of its own, so that a timeout ends its children too. Otherwise
 * it is left to finish, as under a web server: it may close its output and work on, and a
 * background job that has let go of that output is its own business.
 */
#include "app/cgi.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/environment.h"
#include "app/upload.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/number.h"

/* Between SIGTERM and SIGKILL, for a script to remove its lock files. */
enum { GRACE_TIME = 500 };

enum { WATCH_OUTPUT, WATCH_ERRORS, WATCH_EXIT, WATCHES };

struct child {
    pid_t pid;
    int input; /* -1 if there is no body */
    struct pollfd watches[WATCHES];
};

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The script's own, unless fcgiwrap's FCGI_CHDIR names another, or with "-" none. */
static const char *working_folder(const struct app_call *call)
{
    const char *wanted = request_first_param(call->request, "FCGI_CHDIR");
    if (wanted == NULL)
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

    char *const *arguments = arguments_for(call).items;
    const int error = posix_spawn(pid, arguments[0], &actions, &attributes, arguments,
                                  environment_for(call).items);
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

static bool start(struct relay *relay, struct child *child)
{
    const struct app_call *call = relay->call;
    int ends[3] = {-1, -1, -1};
    const bool piped = (!request_has_body(call->request) || open_pipe(&ends[0], &child->input)) &&
                       open_pipe(&child->watches[WATCH_OUTPUT].fd, &ends[1]) &&
                       open_errors(call, &child->watches[WATCH_ERRORS].fd, &ends[2]);
    const int error = piped ? spawn(call, ends, &child->pid) : errno;
    for (int i = 0; i < 3; i++)
        close_fd(&ends[i]);
    if (error != 0)
        relay_fail(relay, 502, "cannot run it: %s%s", strerror(error),
                   error == ENOENT || error == ENOEXEC
                       ? "; check its #! line, and that its line ends are not CRLF"
                       : "");
    return error == 0;
}

static bool send_input(struct upload *upload, const char *bytes, size_t size)
{
    if (size > 0)
        return upload_write(upload, bytes, size);
    close_fd(&upload->fd);
    return true;
}

static void end_group(struct upload *upload)
{
    kill(-upload->child, SIGKILL);
}

/* Leaves the process unreaped, so that its id, which is also its group's, stays ours to signal. */
static bool has_exited(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static void watch_for_exit(struct child *child)
{
    if (child->watches[WATCH_EXIT].fd < 0)
        child->watches[WATCH_EXIT].fd = (int)syscall(SYS_pidfd_open, child->pid, 0);
}

static void read_watch(struct relay *relay, struct child *child, int watch, char *buffer)
{
    struct pollfd *source = &child->watches[watch];
    if (source->fd < 0 || source->revents == 0)
        return;
    const ssize_t size = source->revents & POLLIN ? read(source->fd, buffer, RELAY_BUFFER_SIZE) : 0;
    if (size <= 0)
        close_fd(&source->fd);
    else if (watch == WATCH_OUTPUT)
        relay_output(relay, buffer, (size_t)size);
    else
        errors_log(&relay->errors, buffer, (size_t)size);
}

static void pump(struct relay *relay, struct child *child)
{
    char buffer[RELAY_BUFFER_SIZE];
    struct pollfd *watches = child->watches;
    while (relay_poll(relay, watches, WATCHES)) {
        read_watch(relay, child, WATCH_ERRORS, buffer);
        read_watch(relay, child, WATCH_OUTPUT, buffer);
        /* The script learns of it at its next write. One that has written all can still save. */
        if (relay->client_left)
            close_fd(&watches[WATCH_OUTPUT].fd);
        if (watches[WATCH_OUTPUT].fd >= 0)
            continue;
        if (has_exited(child->pid))
            break;
        relay_output_closed(relay);
        watch_for_exit(child);
        if (watches[WATCH_EXIT].fd < 0)
            relay_fail(relay, 502, "cannot wait for it: %s", strerror(errno));
    }
}

/* Logs what is left. If a background job may write more, the pipe stays open for it. */
static void finish_errors(struct relay *relay, struct child *child)
{
    char buffer[RELAY_BUFFER_SIZE];
    struct pollfd *errors = &child->watches[WATCH_ERRORS];
    if (errors->fd >= 0 && poll(errors, 1, 0) > 0)
        read_watch(relay, child, WATCH_ERRORS, buffer);
    if (errors->fd >= 0 && (errors->revents & POLLHUP) == 0 && !relay->stopped) {
        errors_adopt(errors->fd);
        errors->fd = -1;
    }
}

static void terminate(struct child *child)
{
    kill(-child->pid, SIGTERM);
    close_fd(&child->watches[WATCH_OUTPUT].fd);
    watch_for_exit(child);
    poll(&child->watches[WATCH_EXIT], 1, GRACE_TIME);
    kill(-child->pid, SIGKILL);
    kill(child->pid, SIGKILL); /* it may have left its group */
}

static void reap(struct relay *relay, const struct child *child)
{
    int status = 0;
    struct rusage used = {0};
    while (wait4(child->pid, &status, 0, &used) < 0 && errno == EINTR) {
    }
    const int64_t cpu_us = (int64_t)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                           used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    relay->result.cpu_ms = divide_up(cpu_us, 1000);
    if (WIFSIGNALED(status) && !relay->client_left)
        relay_fail(relay, 502, "it was ended by signal %d", WTERMSIG(status));
    relay_check_whole(relay, arena_printf(relay->call->request->arena, "exited with status %d",
                                          WEXITSTATUS(status)));
}

void cgi_run(struct relay *relay)
{
    struct child child = {.input = -1};
    for (int i = 0; i < WATCHES; i++)
        child.watches[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (start(relay, &child)) {
        struct upload upload = {.relay = relay,
                                .fd = child.input,
                                .send = send_input,
                                .abort = end_group,
                                .child = child.pid};
        if (child.input >= 0 && fcntl(child.input, F_SETFL, O_NONBLOCK) == 0)
            upload_start(&upload);
        pump(relay, &child);
        if (relay->stopped)
            terminate(&child);
        finish_errors(relay, &child);
        upload_finish(&upload);
        child.input = upload.fd;
        reap(relay, &child);
    }
    close_fd(&child.input);
    for (int i = 0; i < WATCHES; i++)
        close_fd(&child.watches[i].fd);
}
