/* The directory of one control daemon:
 *
 *   pipe/  shm/    what its clients mount; each is a tmpfs
 *   log/           its logs, and what it prints
 *   driver/        links to the driver's MPS programs and libraries, and to nothing else of the driver root
 *   record.json    present while the daemon should run */
#pragma once

#include "base/error.h"

struct daemon_dir {
    char *device;
    char *path, *pipe, *shm, *log, *driver, *record;
    /* The pipe directory, by a path that leaves room for the names of sockets. Set by daemon_dir_prepare. */
    char *short_pipe;
    int pipe_fd;
};

struct daemon_dir daemon_dir_of(const char *run_dir, const char *device);
void daemon_dir_clear(struct daemon_dir *dir);

/* Makes it ready for a daemon to start. What clients have mounted stays the same directories. */
int daemon_dir_prepare(struct daemon_dir *dir, const char *driver_root, struct error *err);
/* Links the driver anew if its files have been replaced, for the servers that a running daemon will start. */
int daemon_dir_follow_driver(const struct daemon_dir *dir, const char *driver_root, struct error *err);
int daemon_dir_remove(struct daemon_dir *dir, struct error *err);

/* A client that is root can put a link to another daemon's socket in place of this one's. Without it the
 * daemon does not answer, and is started again. */
void daemon_dir_remove_false_socket(const struct daemon_dir *dir);

/* Where the daemon's standard output and error go. */
char *daemon_dir_output_path(const struct daemon_dir *dir);
/* The last line with that text in it that the daemon or a server printed or logged, or NULL. */
char *daemon_dir_last_line(const struct daemon_dir *dir, const char *containing);
/* Empties logs that have grown large, since they are held in memory. */
void daemon_dir_trim_logs(const struct daemon_dir *dir);
