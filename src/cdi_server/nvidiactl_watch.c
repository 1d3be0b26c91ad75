#include "cdi_server/nvidiactl_watch.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/driver_root.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

struct nvidiactl_watch {
    const char *root;
    int fd;
};

struct nvidiactl_watch *nvidiactl_watch_new(const char *driver_root)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        log_warning("cannot watch for switches of MIG mode, so only a read finds them: %s", strerror(errno));
    return NEW(struct nvidiactl_watch, driver_root, fd);
}

void nvidiactl_watch_free(struct nvidiactl_watch *nvidiactl)
{
    close_fd(&nvidiactl->fd);
    free(nvidiactl);
}

bool nvidiactl_watch_saw_close(struct nvidiactl_watch *nvidiactl)
{
    CLEANUP_FREE char *node = root_system_file(nvidiactl->root, "dev/nvidiactl");
    char events[4096];
    bool any = false;

    /* The watch is added on every call, because the node may have been removed and created again. */
    inotify_add_watch(nvidiactl->fd, node, IN_CLOSE_WRITE);
    while (read(nvidiactl->fd, events, sizeof(events)) > 0)
        any = true;
    return any;
}
