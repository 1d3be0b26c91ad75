/* Finds pieces for claims that people have written by hand, as the scheduler would. An offer is taken only if
 * the claim's selectors certainly match it. */
#pragma once

#include "core/dra/cel.h"
#include "core/fit/node.h"

struct written_claims {
    json_t *specs;                /* each claim's spec.devices, by the pod's name for it */
    unsigned pieces;              /* the most that they can ask for */
    const char *unknown_selector; /* one that could not be evaluated for some offer, or NULL */
};

/* Adds a claim. The error completes "Its claim NAME ...". */
int written_claims_add(struct written_claims *claims, const char *name, json_t *devices, struct error *err);
void written_claims_clear(struct written_claims *claims);

/* The devices of a room (core/eviction/eviction_plan.h) that would serve all the claims on the node now, or
 * NULL. */
json_t *written_claims_search(struct written_claims *claims, const struct fit_node *node);

/* Whether a claim's spec.devices names one of gpucarve's classes for work. */
bool claim_wants_gpus(const json_t *devices);
/* The subrequests of one of a claim's requests, or its only one, as a new array. */
json_t *request_alternatives(const json_t *request);
/* How many devices one of those asks for. */
unsigned alternative_count(const json_t *alternative);
bool is_of_our_class(const json_t *alternative);
/* Whether one of those selects that offer on any card of this kind. `class` is its DeviceClass, or NULL. */
enum cel_result alternative_may_select(const json_t *alternative, const json_t *class,
                                       const struct fit_card *card, const struct offer *offer);
