/* The two kinds of process that serve requests. Each returns an exit status. */
#pragma once

/* FastCGI, until SIGTERM. It listens on `address`, or with nullptr on the socket that it was given.
 */
int worker_run(const char *config_file, const char *address);
/* Plain CGI: one request from the environment and standard input. */
int plain_run(void);

/* For both: opens /dev/null on any standard descriptor that is closed, and sets the signals. */
void process_prepare(void);
