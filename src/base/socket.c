#include "base/socket.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* Polled, because busy nodes run out of inotify instances. */
#define CHECK_INTERVAL_MS 1000

struct listener {
    struct event_base *loop;
    char *path;
    struct stat identity;
    struct event *incoming;
    struct timer *check;
    bool complained;
    void (*accepted)(int fd, void *context);
    void *context;
};

static char *directory_of(const char *path)
{
    CLEANUP_FREE char *copy = xstrdup(path);

    return xstrdup(dirname(copy));
}

/* TAKE would leave a zero, which is a descriptor. */
static int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* `join` is bind or connect. A path that is too long for an address is reached through its open directory. */
static int open_socket(const char *path, int type, __typeof__(bind) *join)
{
    CLEANUP(close_fd)
    int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), directory_fd = -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const int room = sizeof(address.sun_path);

    if (fd < 0)
        return -1;
    if (snprintf(address.sun_path, room, "%s", path) >= room) {
        CLEANUP_FREE char *directory = directory_of(path);
        const char *slash = strrchr(path, '/');

        if ((directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
            return -1;
        if (!slash || snprintf(address.sun_path, room, "/proc/self/fd/%d%s", directory_fd, slash) >= room) {
            errno = ENAMETOOLONG;
            return -1;
        }
    }
    if (join(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return -1;
    return take_fd(&fd);
}

int socket_connect(const char *path, struct error *err)
{
    int fd = open_socket(path, SOCK_STREAM, connect);

    return fd < 0 ? error_errno(err, "cannot connect to %s", path) : fd;
}

bool packet_socket_has_listener(const char *path)
{
    CLEANUP(close_fd) int fd = open_socket(path, SOCK_SEQPACKET, connect);

    return fd >= 0 || errno == EAGAIN;
}

/* Others can write to the directory, so no call here follows a link, as chmod would. */
int packet_socket_listen(const char *path, struct error *err)
{
    CLEANUP_FREE char *draft = xasprintf("%s.%d", path, getpid());
    mode_t mask = umask(0111);

    unlink(draft);

    CLEANUP(close_fd) int fd = open_socket(draft, SOCK_SEQPACKET, bind);

    umask(mask);
    if (fd < 0 || listen(fd, SOMAXCONN) < 0 || rename(draft, path) < 0)
        return error_errno(err, "cannot listen at %s", path);
    return take_fd(&fd);
}

static void on_incoming(evutil_socket_t listening, UNUSED short what, void *context)
{
    struct listener *listener = context;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0)
        listener->accepted(fd, listener->context);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        event_del(listener->incoming); /* out of descriptors: rest until the next check */
}

static void stop_listening(struct listener *listener)
{
    if (!listener->incoming)
        return;

    int fd = event_get_fd(listener->incoming);
    event_free(TAKE(listener->incoming));
    close(fd);
}

static int start_listening(struct listener *listener, struct error *err)
{
    CLEANUP_FREE char *directory = directory_of(listener->path);

    if (directory_make(directory, 0755, err) < 0 || file_remove(listener->path, err) < 0)
        return -1;

    CLEANUP(close_fd) int fd = open_socket(listener->path, SOCK_STREAM, bind);
    if (fd < 0 || chmod(listener->path, 0600) < 0 || stat(listener->path, &listener->identity) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen at %s", listener->path);
    stop_listening(listener);
    listener->incoming =
        allocated(event_new(listener->loop, take_fd(&fd), EV_READ | EV_PERSIST, on_incoming, listener));
    return 0;
}

static void on_check(void *context)
{
    struct listener *listener = context;
    ERROR(err);

    if (!path_exists(listener->path) && start_listening(listener, &err) < 0 && !listener->complained)
        log_warning("%s", err.message);
    listener->complained = err.message;
    event_add(listener->incoming, NULL);
    timer_set(listener->check, CHECK_INTERVAL_MS);
}

int listener_new(struct event_base *loop, const char *path, void (*accepted)(int fd, void *context),
                 void *context, struct listener **out, struct error *err)
{
    struct listener *listener =
        NEW(struct listener, .loop = loop, .path = xstrdup(path), .accepted = accepted, .context = context);

    if (start_listening(listener, err) < 0) {
        listener_free(listener);
        return -1;
    }
    listener->check = timer_new(loop, on_check, listener);
    on_check(listener);
    *out = listener;
    return 0;
}

void listener_free(struct listener *listener)
{
    struct stat present;

    if (!listener)
        return;
    if (stat(listener->path, &present) == 0 && present.st_dev == listener->identity.st_dev &&
        present.st_ino == listener->identity.st_ino)
        unlink(listener->path);
    stop_listening(listener);
    timer_free(listener->check);
    free(listener->path);
    free(listener);
}
