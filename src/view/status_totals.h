/* Adds up the column FREE of `gpucarve status`, in each of the units that its rows use. */
#pragma once

#include "view/card_layout.h"

struct status_amounts {
    uint64_t mib;    /* rated. Time-sliced memory is in `shares` instead */
    uint64_t shares; /* time-sliced */
    uint64_t cards;  /* whose memory is not known */
};

struct status_totals {
    size_t nodes, cards;
    struct status_amounts all, free;
    struct status_amounts blocked; /* free, but on a node that takes no new pods */
    uint64_t largest_mib;
};

/* The caller counts the nodes. */
void status_totals_add(struct status_totals *totals, const struct fit_card *card,
                       const struct card_layout *layout, bool blocked);
char *status_totals_describe(const struct status_totals *totals);
