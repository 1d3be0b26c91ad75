/* A file whose readers wait, inside open(), until they are let go with its content as of then.
 *
 * A write lease does the holding, and the kernel sends SIGIO when someone starts to wait. A lease cannot be
 * taken on a file that anyone has open, and a reader gets the inode that it waited on. So each copy serves
 * one batch of readers: a fresh copy, already leased, takes over the name, and only then is the old one
 * written and let go. The copy that has the name is never written, so it is whole whenever this process dies.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Writes a leased copy and renames it to `path`. Gives its descriptor, or -1. */
int file_lease_install(const char *path, const char *content, struct error *err);
bool file_lease_has_readers(int fd);
/* For a copy that has lost the name: gives its readers `content`, and closes it. If there is no room for
 * that, they get what it had. */
void file_lease_release(int fd, const char *content);
