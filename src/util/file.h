/* Whole files, and their names. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "util/alloc.h"
#include "util/text.h"

/* Appends a file to `content`. False sets errno: EFBIG past `limit` bytes. */
bool file_read(const char *path, size_t limit, struct text *content);
/* The start of a file of the kernel's, with one read. What is left of `text` is zeros. */
void file_read_small(const char *path, char *text, size_t size);
/* False sets errno. */
bool file_write_all(int fd, const void *bytes, size_t size);
/* A file with no name. nullptr sets errno. */
FILE *file_scratch_in(const char *folder);
/* $TMPDIR or /var/tmp. */
const char *file_scratch_folder(void);
/* A file with no name in that folder. */
FILE *file_scratch(void);
/* Differs once another file has taken the name. 0 if there is none. */
uint64_t file_identity(const char *path);
uint64_t file_identity_of(const struct stat *status);

/* Resolves "//", "." and ".." in place, without asking the file system. Drops a final slash. */
void path_normalize(char *path);
/* `path` if it is absolute, else `path` under `folder`; normalized. */
char *path_resolve(struct arena *arena, const char *folder, const char *path);
/* The same, under the working folder. */
char *path_absolute(struct arena *arena, const char *path);
/* Whether `path` is `place` or lies below it. Both are normalized. */
bool path_is_within(const char *path, const char *place);
char *path_folder(struct arena *arena, const char *path);
