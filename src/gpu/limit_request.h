/* A container's request for its memory limit, which the hook leaves in the run directory for the node daemon.
 * The file stays for as long as the cgroup does, so a daemon that was down can catch up.
 *
 * The hook then sends {"file": NAME} to the daemon's socket. The reply comes when the limit is set, or
 * refused. */
#pragma once

#include "base/fields.h"

struct limit_request {
    char *claim, *card; /* a UID and a UUID */
    char *cgroup;       /* NULL if the container has none of version 2 */
    uint64_t mib;
};

void limit_request_clear(struct limit_request *request);

char *limit_socket_path(const char *run_dir);
strings limit_request_names(const char *run_dir);
/* Replaces any earlier request for that cgroup and card, and gives the file's name. */
int limit_request_write(const char *run_dir, const struct limit_request *request, char **name,
                        struct error *err);
/* Fills in a zeroed struct, which the caller clears on failure too. */
int limit_request_read(const char *run_dir, const char *name, struct limit_request *out, struct error *err);
int limit_request_remove(const char *run_dir, const char *name, struct error *err);
