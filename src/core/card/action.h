/* One change to a card. Each succeeds at once if the card is already so. */
#pragma once

#include "core/card/card.h"

enum action_kind {
    ACTION_INSPECT, /* changes nothing */
    /* The mode is in force afterwards. If it cannot be, the pending mode is put back. */
    ACTION_MIG_ON,
    ACTION_MIG_OFF,
    /* Also finishes a slice that lacks its compute instance. On failure, what this call made is gone. */
    ACTION_CREATE_SLICE,
    ACTION_DESTROY_SLICE,
    ACTION_COMPUTE_EXCLUSIVE,
    ACTION_COMPUTE_DEFAULT,
    ACTION_SET_INTERVAL,
};

struct action {
    enum action_kind kind;
    unsigned profile_id, start; /* of a slice */
    enum interval interval;
};
