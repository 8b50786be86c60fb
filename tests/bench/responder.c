/*
 * The libfcgi peers, on the socket that is standard input. With only a number of threads it
 * refuses every request unseen, which no FastCGI program can beat. With a script, it asks Redis.
 * With a program, it does the least that running a CGI takes: no limit, timeout, input or stderr.
 */
#include <err.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "script.h"

#define REFUSAL "Status: 429 Too Many Requests\r\nContent-Type: text/plain\r\n"

static struct script script;
static char *program;

static void ask_and_answer(FCGX_Request *request, redisContext *redis)
{
    const char *client = FCGX_GetParam("HTTP_X_FORWARDED_FOR", request->envp);
    const struct script_verdict verdict =
        script_ask(&script, redis, client != nullptr ? client : "");
    if (verdict.allowed)
        FCGX_PutS("Content-Type: text/plain\r\n\r\nhello\n", request->out);
    else
        FCGX_FPrintF(request->out, REFUSAL "Retry-After: %d\r\n\r\nToo many requests\n",
                     (int)((verdict.retry + 999) / 1000));
}

static void run_program(FCGX_Request *request)
{
    int output[2];
    pid_t child = 0;
    if (pipe2(output, O_CLOEXEC) != 0)
        err(1, "pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    if (posix_spawn(&child, program, &actions, nullptr, (char *[]){program, nullptr},
                    request->envp) != 0)
        errx(1, "cannot run %s", program);
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);
    char buffer[4096];
    for (ssize_t size; (size = read(output[0], buffer, sizeof buffer)) > 0;)
        FCGX_PutStr(buffer, (int)size, request->out);
    close(output[0]);
    waitpid(child, nullptr, 0);
}

static void *serve(void *unused)
{
    redisContext *redis = script.socket != nullptr ? script_connect(&script) : nullptr;
    FCGX_Request request;
    FCGX_InitRequest(&request, 0, 0);
    while (FCGX_Accept_r(&request) == 0) {
        if (redis != nullptr)
            ask_and_answer(&request, redis);
        else if (program != nullptr)
            run_program(&request);
        else
            FCGX_PutS(REFUSAL "\r\nToo many requests\n", request.out);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3 && argc != 6)
        errx(EX_USAGE, "usage: responder THREADS [PROGRAM | SOCKET SHA1 AMOUNT WINDOW_MS]");
    if (argc == 3)
        program = argv[2];
    if (argc == 6)
        script = (struct script){argv[2], argv[3], argv[4], argv[5]};
    if (FCGX_Init() != 0)
        errx(1, "cannot start libfcgi");
    for (long threads = strtol(argv[1], nullptr, 10); threads > 1; threads--) {
        pthread_t thread;
        if (pthread_create(&thread, nullptr, serve, nullptr) != 0)
            errx(1, "cannot start a thread");
    }
    serve(nullptr);
    return 0;
}
