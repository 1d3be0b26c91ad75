#include "cdi_server/blocked_readers.h"

#include "cdi/file_lease.h"

#include <signal.h>

/* A copy that is no longer at the path. It is kept even if no reader waits, because one may have resolved
 * the path and not yet reached the lease. */
struct batch {
    int fd;
    int64_t due_ms;
    bool in_check;
};

struct readers {
    const struct spec_dir *dir;
    struct readers_handlers handlers;
    struct event *signal;
    struct timer *deadline;
    char *spec;
    int fd;                    /* of the copy that has the name */
    VEC(struct batch) batches; /* oldest first */
};

static int swap_copy(struct readers *readers, struct error *err)
{
    int fd = file_lease_install(readers->dir->spec, readers->spec, err);

    if (fd < 0)
        return -1;
    if (readers->fd >= 0) {
        VEC_PUSH(&readers->batches, {.fd = readers->fd, .due_ms = now_ms() + READER_DEADLINE_MS});
        timer_set_by(readers->deadline, READER_DEADLINE_MS);
    }
    readers->fd = fd;
    return 0;
}

static void release_oldest(struct readers *readers)
{
    file_lease_release(readers->batches.items[0].fd, readers->spec);
    VEC_REMOVE(&readers->batches, readers->batches.items);
}

static void on_signal(UNUSED evutil_socket_t number, UNUSED short what, void *context)
{
    struct readers *readers = context;
    ERROR(failure);

    if (readers->fd >= 0 && file_lease_has_readers(readers->fd) && swap_copy(readers, &failure) < 0)
        readers->handlers.failed(&failure, readers->handlers.context);
    else if (readers_need_check(readers))
        readers->handlers.came(readers->handlers.context);
}

static void on_deadline(void *context)
{
    struct readers *readers = context;

    while (readers->batches.count && readers->batches.items[0].due_ms <= now_ms()) {
        if (file_lease_has_readers(readers->batches.items[0].fd))
            readers->handlers.overdue(readers->handlers.context);
        release_oldest(readers);
    }
    if (readers->batches.count)
        timer_set(readers->deadline, readers->batches.items[0].due_ms - now_ms());
}

struct readers *readers_new(struct event_base *loop, const struct spec_dir *dir,
                            const struct readers_handlers *handlers)
{
    struct readers *readers = NEW(struct readers, .dir = dir, .handlers = *handlers, .fd = -1);

    readers->deadline = timer_new(loop, on_deadline, readers);
    readers->signal = allocated(evsignal_new(loop, SIGIO, on_signal, readers));
    event_add(readers->signal, NULL);
    return readers;
}

void readers_free(struct readers *readers)
{
    while (readers->batches.count)
        release_oldest(readers);
    close_fd(&readers->fd);
    event_free(readers->signal); /* only now, as SIGIO would kill */
    timer_free(readers->deadline);
    VEC_FREE(&readers->batches);
    free(readers->spec);
    free(readers);
}

int readers_publish(struct readers *readers, const char *spec, struct error *err)
{
    if (streq(spec, readers->spec))
        return 0;
    replace_string(&readers->spec, spec);
    return swap_copy(readers, err) < 0 || spec_dir_announce(readers->dir, err) < 0 ? -1 : 1;
}

int readers_keep_in_place(const struct readers *readers, struct error *err)
{
    const struct spec_dir *dir = readers->dir;

    if (!readers->spec || path_exists(dir->link))
        return 0;
    if (!path_exists(dir->spec))
        return error_set(err, "%s has been removed\n  start the server again", dir->spec);
    return spec_dir_announce(dir, err);
}

bool readers_need_check(const struct readers *readers)
{
    VEC_FOREACH(batch, &readers->batches)
        if (!batch->in_check && file_lease_has_readers(batch->fd))
            return true;
    return false;
}

void readers_check_begins(struct readers *readers)
{
    VEC_FOREACH(batch, &readers->batches)
        batch->in_check = true;
}

void readers_check_ends(struct readers *readers)
{
    while (readers->batches.count && readers->batches.items[0].in_check)
        release_oldest(readers);
}
