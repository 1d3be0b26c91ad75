/* What one scrape has read. The pages /metrics and /usage are both written from it. */
#pragma once

#include "core/card/utilization.h"
#include "core/ledger/node_pods.h"
#include "node/cards/mps_watchdog.h"
#include "node/cards/prepare.h"
#include "node/metrics/piece_users.h"
#include "node/state/card_state.h"

/* What the metrics are read from. */
struct metrics_sources {
    const struct node_state *node;
    const struct prepare_stats *calls;
    const struct mps_watchdog *mps_watchdog;
};

struct card_reading {
    const struct card_state *state;
    const struct utilization *utilization; /* NULL if the card was not measured */
    const node_pods *pods;                 /* of the whole node, as are the users */
    const piece_users *users;
};

struct reading {
    const struct metrics_sources *sources;
    VEC(struct card_reading) cards; /* less those that are excluded */
};
