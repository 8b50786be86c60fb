/* A VFS that writes each commit's frames to the log with one system call, not two for each page. */
#pragma once

#define WAL_BATCH_VFS "fcgilimit-wal-batch"

/* Call once, after sqlite3_config. */
void wal_batch_register(void);
