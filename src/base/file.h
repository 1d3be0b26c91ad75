/* Files and directories. On failure the error names the path, and its code is errno. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

enum durability {
    FILE_VOLATILE, /* need not outlive a power cut */
    FILE_DURABLE,  /* on disk before the call returns */
};

/* For CLEANUP on a descriptor; below zero means none. */
void close_fd(int *fd);

/* `directory` and `name` with one slash between them. */
char *path_join(const char *directory, const char *name);
/* Whether outside text is safe as one component of a path: letters, digits and "-_.", with no dot first. */
bool is_plain_name(const char *name);
bool path_exists(const char *path);

/* Reads a whole file of at most `limit` bytes. The data ends with a NUL that the length does not count. */
int file_read(const char *path, size_t limit, struct text *out, struct error *err);
/* The first line of a small file, or NULL. */
char *file_first_line(const char *path);
/* Replaces a file in one step, by renaming a temporary one in the same directory whose name ends in
 * ".tmp". */
int file_replace(const char *path, const char *content, mode_t mode, enum durability durability,
                 struct error *err);
/* Succeeds if the file is not there. */
int file_remove(const char *path, struct error *err);

/* Makes a directory and any missing parents. */
int directory_make(const char *path, mode_t mode, struct error *err);
/* The sorted names in a directory, less "." and "..". */
int directory_list(const char *path, strings *out, struct error *err);
/* The same, with no names for NULL or for a directory that cannot be read. */
strings directory_names(const char *path);
/* Removes a tree, following no link and crossing no mount. Succeeds if it is not there. */
int directory_remove(const char *path, struct error *err);
