/* The size of a piece: memory, a fraction of a card, and a percentage of its compute. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WHOLE_PPM 1000000

enum measure {
    MEASURE_MEMORY,   /* MiB */
    MEASURE_COMPUTE,  /* percent of a card's */
    MEASURE_FRACTION, /* millionths of a card, rounded down */
    MEASURE_COUNT,
};

/* In a request, zero means that any amount will do. */
struct size {
    uint64_t of[MEASURE_COUNT];
};

/* The requests for which an offer is the smallest fit: every `up_to` is enough, and some `above` too
 * little. */
struct fit {
    struct size above, up_to;
};

bool size_is_set(const struct size *size);
bool size_equal(const struct size *a, const struct size *b);
bool fit_serves(const struct fit *fit, const struct size *wanted);
/* Whether some request is served by both. */
bool fits_meet(const struct fit *a, const struct fit *b);

/* Usable memory, rounded up to a whole GiB if it has at least 95% of that. */
uint64_t rated_mib(uint64_t usable_mib);
