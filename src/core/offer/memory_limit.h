/* What holds a container to the memory of its piece. */
#pragma once

#include "core/offer/offer.h"

enum memory_limit {
    LIMIT_HARDWARE,  /* the card or slice is its own */
    LIMIT_CONTAINER, /* the driver counts all processes of its cgroup together */
    LIMIT_PROCESS,   /* MPS counts each process by itself */
    LIMIT_NONE,      /* a time-sliced share */
};

/* By enum memory_limit, and NULL-terminated. */
extern const char *const memory_limit_words[];

/* `has_hook` is whether the runtime can tell the node daemon of a container's cgroup. */
enum memory_limit memory_limit_of(const struct card *card, bool sliced, enum sharing sharing, bool has_hook);
enum memory_limit offer_memory_limit(const struct card *card, const struct offer *offer, bool has_hook);
