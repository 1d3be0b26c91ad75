/* The readers of the served spec. Each waits for a check of the hardware that began after it came, or for
 * READER_DEADLINE_MS, and then gets the latest spec. */
#pragma once

#include "base/loop.h"
#include "cdi/spec_dir.h"

#define READER_DEADLINE_MS 3000

struct readers;

struct readers_handlers {
    void (*came)(void *context);    /* readers_need_check has become true */
    void (*overdue)(void *context); /* some are about to be let go unchecked */
    /* The file can no longer be kept. It stays valid, and those that wait go on at readers_free. */
    void (*failed)(const struct error *failure, void *context);
    void *context;
};

struct readers *readers_new(struct event_base *loop, const struct spec_dir *dir,
                            const struct readers_handlers *handlers);
void readers_free(struct readers *readers);

/* Makes `spec` the latest, and announces it, unless it already is. Returns 1 if it did. There are no readers
 * before the first. */
int readers_publish(struct readers *readers, const char *spec, struct error *err);
/* Puts the link back if it has been removed. Fails if the store has been, since the lock went with it. */
int readers_keep_in_place(const struct readers *readers, struct error *err);

bool readers_need_check(const struct readers *readers);
void readers_check_begins(struct readers *readers);
void readers_check_ends(struct readers *readers);
