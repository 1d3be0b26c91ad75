/* A file whose readers block in open() until we release them, and then read the content of that moment.
 *
 * A write lease (fcntl F_SETLEASE) blocks them, and the kernel sends us SIGIO when one starts to wait. A
 * lease cannot be taken on a file that anyone has open, and a reader gets the inode that it waited on. So
 * each copy of the file serves one batch of readers: we rename a fresh, leased copy to the path, and only
 * then update the old copy and release its lease. The copy at the path is never written, so it is complete
 * whenever this process dies. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Writes a leased copy and renames it to `path`. Gives its descriptor, or -1. */
int file_lease_install(const char *path, const char *content, struct error *err);
bool file_lease_has_readers(int fd);
/* For a copy that is no longer at the path: writes `content` for its blocked readers, and closes it. If
 * the disk is full, they read the old content. */
void file_lease_release(int fd, const char *content);
