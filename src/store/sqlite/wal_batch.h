/* A VFS that writes each commit's frames to the log with one system call, not two for each page. */
#pragma once

/* Registers it, the first time, and returns its name. */
const char *wal_batch_vfs(void);
