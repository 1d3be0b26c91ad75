/* What is left of a card, and how it fares. */
#pragma once

#include "core/cluster/snapshot.h"

/* The offers of one card that are taken, in fact or in thought. */
struct taken {
    const struct shape *shape;
    struct usage usage;
    bool *offers;
};

struct taken taken_none(const struct shape *shape);
void taken_clear(struct taken *taken);
void taken_add(struct taken *taken, const struct listed *offer);
/* Whether the offer fits beside them, open or not. */
bool taken_allows(const struct taken *taken, const struct listed *offer);

/* A stretch of a card: a holding or, with NULL for the holder, an offer that could be had. */
typedef VEC(struct holding) stretches;

struct room {
    stretches stretches;  /* from left to right. The free ones are the largest that can be had together */
    uint64_t free_mib;    /* rated, in all of those */
    uint64_t largest_mib; /* the largest size that a request could get */
    unsigned free_shares; /* time-sliced ones, which have no memory of their own */
    unsigned free_pieces; /* of any kind */
};

struct room room_of(const struct cluster_card *card);
void room_clear(struct room *room);

enum health {
    HEALTH_OK,
    HEALTH_CLOSED, /* wholly or in part, for a reason that is no fault */
    HEALTH_DRAINING,
    HEALTH_DRAINED,
    HEALTH_UNHEALTHY,
};

extern const char *const health_words[];

/* `*detail` gets the node daemon's reason, or NULL if it would add nothing. */
enum health health_of(const struct cluster_card *card, const char **detail);

/* Why the scheduler passes over all of a host's cards, such as "cordoned"; or NULL. */
const char *host_trouble(const struct cluster_node *host);
