/* Shared counters: how the scheduler learns which offers of a card overlap. */
#pragma once

#include "core/card/card.h"

/* The most that Kubernetes allows in a set. */
#define COUNTERS_MAX 32

/* An amount of each counter of a card. */
struct usage {
    uint32_t of[COUNTERS_MAX];
};

struct counters {
    unsigned count; /* 0 if no offers overlap */
    char *names[COUNTERS_MAX];
    struct usage total;
};

void counters_clear(struct counters *counters);
/* Adds a counter, and gives its position. */
unsigned counters_add(struct counters *counters, uint32_t total, const char *format, ...) PRINTF(3, 4);
/* Whether `more` fits beside `held`. */
bool counters_allow(const struct counters *counters, const struct usage *held, const struct usage *more);
void usage_add(struct usage *sum, const struct usage *more);
