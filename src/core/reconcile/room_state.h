/* Checks the rooms of the running plans against what their nodes hold. */
#pragma once

#include "core/eviction/view.h"

/* One node, twice. Both also hold the rooms that have been checked so far. */
struct node_forecast {
    const char *name;
    struct cluster_model now, later; /* `later` is without the pods that will leave */
};

struct room_checker {
    const struct eviction_view *view;
    const struct snapshot *snapshot;
    json_t *resource_slices; /* by name */
    VEC(struct node_forecast *) nodes;
};

void room_checker_clear(struct room_checker *checker);

struct room_state {
    const char *lost; /* why the pod cannot have the room any more, or NULL */
    bool closed;      /* the node daemon has closed its cards, and published any exact share */
    bool free;        /* no claim is in the way, and the node has the CPU and memory */
    bool contested;   /* a pod that waits for CPU or memory could take this one's once the leaving pods have
                         ended */
};

/* Call it once for each room, in the order of the plans. A room is free only beside all earlier ones, so
 * allocations that the caches do not show yet never add up to more than a card.
 *
 * `pod` is the one that the room is for, or the moved pod in its place, or NULL. `allocated` is whether its
 * claims already hold the room. */
struct room_state room_check(struct room_checker *checker, const json_t *room, const json_t *pod,
                             bool allocated);
