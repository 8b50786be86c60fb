/* A FastCGI worker, from its start to SIGTERM. */
#pragma once

/* Listens on `address`, or with NULL, on the socket that it was given. Returns an exit status. */
int worker_run(const char *config_file, const char *address);
