#include "node/device_plugin/kubelet_watch.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The socket's file is there just before it takes connections. */
#define LISTEN_LAG_MS 5

struct kubelet_watch {
    struct event *event;
    struct timer *timer;
};

static void on_created(evutil_socket_t fd, UNUSED short what, void *context)
{
    _Alignas(struct inotify_event) char buffer[4096];
    const struct kubelet_watch *watch = context;
    ssize_t length = read(fd, buffer, sizeof(buffer));

    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)(buffer + at);

        if (event->len && streq(event->name, "kubelet.sock"))
            timer_set(watch->timer, LISTEN_LAG_MS);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
}

struct kubelet_watch *kubelet_watch_new(struct event_base *loop, const char *kubelet_dir,
                                        void (*started)(void *context), void *context)
{
    CLEANUP_FREE char *directory = path_join(kubelet_dir, "device-plugins");
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0 || inotify_add_watch(fd, directory, IN_CREATE) < 0) {
        log_warning("cannot watch %s, so a new kubelet is noticed late: %s", directory, strerror(errno));
        close_fd(&fd);
        return NULL;
    }

    struct kubelet_watch *watch = NEW(struct kubelet_watch, .timer = timer_new(loop, started, context));

    watch->event = allocated(event_new(loop, fd, EV_READ | EV_PERSIST, on_created, watch));
    event_add(watch->event, NULL);
    return watch;
}

void kubelet_watch_free(struct kubelet_watch *watch)
{
    if (!watch)
        return;

    int fd = event_get_fd(watch->event);

    event_free(watch->event);
    close_fd(&fd);
    timer_free(watch->timer);
    free(watch);
}
