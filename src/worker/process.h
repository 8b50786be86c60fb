/* What a web server may have left amiss in a process that it started. */
#pragma once

/* Opens /dev/null on any standard descriptor that is closed, and sets the signals we rely on. */
void process_prepare(void);
