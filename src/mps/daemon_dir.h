/* The directory of one control daemon:
 *
 *   pipe/  shm/    what its clients mount; each is a tmpfs
 *   log/           its logs, and what it prints
 *   driver/        links to the driver's MPS programs and libraries, and to nothing else of the driver root
 *   record.json    present while the daemon should run */
#pragma once

#include "base/error.h"

struct home {
    char *device;
    char *path, *pipe, *shm, *log, *driver, *record;
    /* The pipe directory, by a path that leaves room for the names of sockets. Set by home_prepare. */
    char *short_pipe;
    int pipe_fd;
};

struct home home_of(const char *run_dir, const char *device);
void home_clear(struct home *home);

/* Makes it ready for a daemon to start. What clients have mounted stays the same directories. */
int home_prepare(struct home *home, const char *driver_root, struct error *err);
/* Links the driver anew if its files have been replaced, for the servers that a running daemon will start. */
int home_follow_driver(const struct home *home, const char *driver_root, struct error *err);
int home_remove(struct home *home, struct error *err);

/* A client that is root can put a link to another daemon's socket in place of this one's. Without it the
 * daemon does not answer, and is started again. */
void home_remove_false_socket(const struct home *home);

/* Where the daemon's standard output and error go. */
char *home_output_path(const struct home *home);
/* The last line with that text in it that the daemon or a server printed or logged, or NULL. */
char *home_last_line(const struct home *home, const char *containing);
/* Empties logs that have grown large, since they are held in memory. */
void home_trim_logs(const struct home *home);
