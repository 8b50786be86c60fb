/* Plain CGI: one request from the environment and standard input, then exit. */
#pragma once

/* Returns an exit status. */
int plain_run(void);
