#include "cdi/runtime_refresh.h"

#include "base/log.h"
#include "base/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#define FDINFO_LIMIT (64 << 20)
/* How soon it is noticed that a watcher has gone. Podman watches, but only while it starts a container. */
#define RECHECK_MS 20
/* For a watcher that is no known runtime. It may be one under another name, or only a file monitor. */
#define UNKNOWN_WATCHER_DEADLINE_MS 1000

static const char *const runtimes[] = {"containerd", "crio", "dockerd", "podman"};

struct watcher {
    pid_t pid;
    char *name;
    char *fdinfo; /* the path that describes its inotify instance */
};

struct refresh {
    const char *spec;
    struct timespec began;
    char *mark; /* how fdinfo spells a watch on the directory */
    VEC(struct watcher) awaited;
};

static void watcher_clear(struct watcher *watcher)
{
    free(watcher->name);
    free(watcher->fdinfo);
}

static char *process_name(pid_t pid)
{
    CLEANUP_FREE char *path = xasprintf("/proc/%d/comm", pid), *name = file_first_line(path);

    return one_line(name ? name : "?");
}

static bool is_runtime(const struct watcher *watcher)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (streq(watcher->name, runtimes[i]))
            return true;
    return false;
}

static void refresh_clear(struct refresh *refresh)
{
    free(refresh->mark);
    VEC_CLEAR(&refresh->awaited, watcher_clear);
}

static bool is_watching(const struct refresh *refresh, const char *fdinfo)
{
    CLEANUP(text_clear) struct text info = {0};
    ERROR(gone);

    return file_read(fdinfo, FDINFO_LIMIT, &info, &gone) == 0 && strstr(info.data, refresh->mark);
}

static void find_in_process(struct refresh *refresh, pid_t pid)
{
    CLEANUP_FREE char *fds = xasprintf("/proc/%d/fd", pid);
    CLEANUP(strings_clear) strings numbers = {0};
    ERROR(gone);

    directory_list(fds, &numbers, &gone);
    VEC_FOREACH(number, &numbers) {
        CLEANUP_FREE char *link = path_join(fds, *number), *fdinfo = xasprintf("%sinfo/%s", fds, *number);
        char target[sizeof("anon_inode:inotify")] = "";

        if (readlink(link, target, sizeof(target) - 1) > 0 && streq(target, "anon_inode:inotify") &&
            is_watching(refresh, fdinfo))
            VEC_PUSH(&refresh->awaited, {pid, process_name(pid), TAKE(fdinfo)});
    }
}

static int find_watchers(struct refresh *refresh, const char *directory, struct error *err)
{
    CLEANUP(strings_clear) strings names = {0};
    struct stat status;
    uint64_t pid;

    if (stat(directory, &status) < 0)
        return error_errno(err, "cannot examine %s", directory);
    /* The device's number is in the kernel's own form. */
    refresh->mark = xasprintf(" ino:%jx sdev:%x ", (uintmax_t)status.st_ino,
                              major(status.st_dev) << 20 | minor(status.st_dev));
    if (directory_list("/proc", &names, err) < 0)
        return -1;
    VEC_FOREACH(name, &names)
        if (parse_unsigned(*name, INT32_MAX, &pid))
            find_in_process(refresh, (pid_t)pid);
    return 0;
}

/* A read that began before the change can end after it, and does not count. */
static bool is_fresh(const struct refresh *refresh, int fd)
{
    size_t length = strlen(refresh->spec);
    CLEANUP_FREE char *content = xcalloc(length + 2, 1);
    struct stat status;

    if (pread(fd, content, length + 1, 0) > 0 && streq(content, refresh->spec))
        return true;
    return fstat(fd, &status) == 0 &&
           (status.st_mtim.tv_sec != refresh->began.tv_sec ? status.st_mtim.tv_sec > refresh->began.tv_sec
                                                           : status.st_mtim.tv_nsec > refresh->began.tv_nsec);
}

/* Stops waiting for `reader`, for processes that no longer watch, and for unknown watchers whose time is
 * up. */
static void stop_waiting_for(struct refresh *refresh, pid_t reader, int64_t waited_ms)
{
    for (size_t i = refresh->awaited.count; i-- > 0;) {
        struct watcher *watcher = &refresh->awaited.items[i];
        bool settled = watcher->pid == reader || !is_watching(refresh, watcher->fdinfo);
        bool given_up = !settled && !is_runtime(watcher) && waited_ms >= UNKNOWN_WATCHER_DEADLINE_MS;

        if (given_up)
            log_warning("%s (process %d) watches the spec's directory, and has not read the spec",
                        watcher->name, watcher->pid);
        if (settled || given_up) {
            watcher_clear(watcher);
            VEC_REMOVE(&refresh->awaited, watcher);
        }
    }
}

/* The process that has just closed a fresh copy, or 0. */
static pid_t next_reader(const struct refresh *refresh, int events_fd)
{
    struct fanotify_event_metadata event;

    if (poll(&(struct pollfd){.fd = events_fd, .events = POLLIN}, 1, RECHECK_MS) <= 0 ||
        read(events_fd, &event, sizeof(event)) != sizeof(event))
        return 0;

    CLEANUP(close_fd) int fd = event.fd;

    return is_fresh(refresh, fd) ? event.pid : 0;
}

static int name_laggards(const struct refresh *refresh, const char *directory, struct error *err)
{
    CLEANUP(text_clear) struct text names = {0};

    VEC_FOREACH(watcher, &refresh->awaited)
        text_join(&names, ", ", "%s (process %d)", watcher->name, watcher->pid);
    return error_set(err, "the spec is up to date, but not all that watch %s have read it again: %s",
                     directory, names.data);
}

int runtimes_refresh(const struct spec_dir *dir, const char *spec, int64_t deadline_ms, struct error *err)
{
    CLEANUP(refresh_clear) struct refresh refresh = {.spec = spec};

    clock_gettime(CLOCK_REALTIME, &refresh.began);
    if (find_watchers(&refresh, dir->path, err) < 0)
        return -1;
    if (!refresh.awaited.count)
        return spec_dir_announce(dir, err);

    CLEANUP(close_fd) int events_fd = fanotify_init(FAN_CLOEXEC, O_RDONLY | O_CLOEXEC);

    if (events_fd < 0 || fanotify_mark(events_fd, FAN_MARK_ADD, FAN_CLOSE_NOWRITE | FAN_EVENT_ON_CHILD,
                                       AT_FDCWD, dir->store) < 0) {
        error_format_errno(err, "cannot tell when the runtimes read %s", dir->link);
        return error_hint(err, "run as root");
    }
    if (spec_dir_announce(dir, err) < 0)
        return -1;
    for (int64_t began_ms = now_ms(); refresh.awaited.count && now_ms() - began_ms < deadline_ms;)
        stop_waiting_for(&refresh, next_reader(&refresh, events_fd), now_ms() - began_ms);
    return refresh.awaited.count ? name_laggards(&refresh, dir->path, err) : 0;
}
