/* A node's offers from short strings, for tests. */
#pragma once

#include "core/dra/device.h"
#include "core/policy/policy.h"

struct offering {
    struct inventory inventory;
    struct decisions decisions;
    VEC(struct offers) cards;
    struct catalog catalog;
};

/* `gpus` is as for --gpus. With `overlap`, the cluster has shared counters. */
struct offering offering_of(const char *gpus, const char *policy, bool overlap);
void offering_clear(struct offering *offering);

/* What core/fit says of a card, given its offers that are marked `held`. */
bool is_free(const struct offers *offers, const struct offer *offer);
unsigned count_free(const struct offers *offers, const char *resource_name);

/* Fails the test if no card makes that offer. */
struct offer *offering_find(const struct offering *offering, const char *name);
