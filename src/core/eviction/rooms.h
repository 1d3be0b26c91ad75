/* Chooses the rooms of a plan (eviction_plan.h), and holds them in the planner's model. */
#pragma once

#include "core/eviction/occupancy.h"
#include "core/planner/planner.h"

/* `pod` is the trimmed pod whose CPU and memory go with the room, or NULL. */
void room_hold(struct cluster_model *model, const json_t *room, const json_t *pod);
void room_release(struct cluster_model *model, const json_t *room, const json_t *pod);
bool room_is_on_card(const json_t *room, const struct model_node *node, const struct fit_card *card);

/* The devices of a room for the planner's choice. `salt` makes the names of exact shares unique. */
json_t *room_devices(const struct planned_pod *pod, const struct model_node *node,
                     const struct card_choice *choice, int64_t salt);

/* Finds a room for the replacement of each evicted occupant, the largest first, and appends it to `rooms`.
 * Returns false if one fits nowhere. The model ends as it was. */
bool rooms_for_replacements(const struct eviction_view *view, struct cluster_model *model,
                            const struct occupancy *occupancy, json_t *rooms);
/* The "evict" of a plan for the evicted occupants. */
json_t *evicted_references(const struct occupancy *occupancy);

/* Makes the model and the view show the cluster as it will be after a plan for that node. */
void apply_plan(struct eviction_view *view, struct cluster_model *model, struct model_node *node,
                const json_t *plan);
