/* Wrappers over core/fit/free.h for the node daemon's metrics. New code calls that header. */
#pragma once

#include "core/fit/free.h"

struct budget {
    uint64_t granted, free, stranded, largest;
};

struct budget budget_of(const struct offers *offers, uint64_t card_mib);
struct usage offers_held(const struct offers *offers);
unsigned offers_most_at_once(const struct offers *offers, const char *resource_name,
                             const struct usage *held);
