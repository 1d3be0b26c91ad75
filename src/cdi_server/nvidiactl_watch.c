#include "cdi_server/nvidiactl_watch.h"

#include "base/file.h"
#include "base/log.h"
#include "gpu/driver_root.h"

#include <errno.h>
#include <sys/inotify.h>
#include <unistd.h>

struct visits {
    const char *root;
    int fd;
};

struct visits *visits_new(const char *driver_root)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0)
        log_warning("cannot watch for switches of MIG mode, so only a read finds them: %s", strerror(errno));
    return NEW(struct visits, driver_root, fd);
}

void visits_free(struct visits *visits)
{
    close_fd(&visits->fd);
    free(visits);
}

bool visits_take(struct visits *visits)
{
    CLEANUP_FREE char *node = root_system_file(visits->root, "dev/nvidiactl");
    char events[4096];
    bool any = false;

    /* Each time, as the node may have been made anew. */
    inotify_add_watch(visits->fd, node, IN_CLOSE_WRITE);
    while (read(visits->fd, events, sizeof(events)) > 0)
        any = true;
    return any;
}
