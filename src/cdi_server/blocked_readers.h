/* The processes that have opened the served spec, and are blocked by its lease. Each waits for a hardware
 * check that began after it arrived, or for READER_DEADLINE_MS, and then reads the latest spec. */
#pragma once

#include "base/loop.h"
#include "cdi/spec_dir.h"

#define READER_DEADLINE_MS 3000

struct readers;

struct readers_handlers {
    void (*came)(void *context);    /* readers_need_check has become true */
    void (*overdue)(void *context); /* some are about to be let go unchecked */
    /* The file can no longer be maintained. It stays valid, and readers_free releases the blocked readers. */
    void (*failed)(const struct error *failure, void *context);
    void *context;
};

struct readers *readers_new(struct event_base *loop, const struct spec_dir *dir,
                            const struct readers_handlers *handlers);
void readers_free(struct readers *readers);

/* Makes `spec` the latest, and announces it, unless it already is. Returns 1 if it did. There are no readers
 * before the first. */
int readers_publish(struct readers *readers, const char *spec, struct error *err);
/* Restores the link if someone has removed it. Fails if the .gpucarve directory has been removed, since
 * the lock was in it. */
int readers_keep_in_place(const struct readers *readers, struct error *err);

bool readers_need_check(const struct readers *readers);
void readers_check_begins(struct readers *readers);
void readers_check_ends(struct readers *readers);
