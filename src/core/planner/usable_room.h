/* Measures how much of a node's free GPU the pods to come could use. The planner puts a pod where this falls
 * least.
 *
 * The first part of the measure is that of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023): for each
 * kind of request, the free room of the cards that could serve it. To that it adds a bonus for idle cards,
 * and takes off the cards that the node's CPU or memory could no longer supply with pods. */
#pragma once

#include "core/planner/request_mix.h"

struct card_room {
    double free;     /* from 0 to 1 */
    uint32_t serves; /* a bit for each weighed kind of which it could give a piece */
    bool idle;
};

/* What the pods to come are expected to be like. */
struct forecast {
    struct request_mix mix;
    double host_per_card[HOST_RESOURCE_COUNT]; /* the CPU and memory that go with the use of one card */
    struct known_room *known;                  /* a cache for card_room_of */
};

void forecast_clear(struct forecast *forecast);
/* Weighs the mix again if that is due. If it returns true, every earlier card_room is out of date. */
bool forecast_update(struct forecast *forecast);

struct card_room card_room_of(struct forecast *forecast, const struct fit_card *card);

/* The cards, in sum, that would stay idle if pods like the forecast used up the node's CPU or memory. */
double stranded_cards(const double host_per_card[HOST_RESOURCE_COUNT], const struct host_amounts *host_free,
                      double free_cards);
/* In cards. `rooms` has `count` elements. */
double usable_room(const struct forecast *forecast, const struct card_room *rooms, size_t count,
                   const struct host_amounts *host_free);
