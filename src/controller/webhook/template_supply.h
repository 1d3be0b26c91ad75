/* Sees to it that one need of a pod exists, and will last, before the pod is admitted. */
#pragma once

#include "controller/runtime/template_cache.h"

struct supply;

/* `failure` is NULL, or the reason to refuse the pod. The supply has been freed by then. */
typedef void supply_done_fn(const struct error *failure, void *context);

struct order {
    const struct stock *stock;
    const char *namespace;
    json_t *need;
    bool dry_run; /* it only checks that the pod agrees with its group */
    supply_done_fn *done;
    void *context;
};

/* Whether the need can be relied on as it is, with no call to the API server. */
bool supply_is_at_hand(const struct order *order);

/* For a need that is not at hand. `done` runs once, from the loop. What the order points to must last until
 * then. */
struct supply *supply_start(struct event_base *loop, const struct order *order);
/* For when the loop has stopped. Takes NULL. */
void supply_abandon(struct supply *supply);
