/* Narrows the general spec of a claim, as claim_spec writes it, to the pieces that the planner has chosen. */
#pragma once

#include "core/dra/claim.h"
#include "core/fit/pod.h"

struct planned_piece {
    const struct fit_request *request;
    const char *card_uuid;
    unsigned card_index;
    const struct offer *offer;
};

typedef VEC(struct planned_piece) planned_pieces;

/* Puts the pieces before the general choices of the request at `position`, which stay as a fallback. */
void claim_prefer(json_t *spec, size_t position, const planned_pieces *pieces);

/* Replaces the request at `position` by one for each piece, on the card with that index of any node. The
 * scheduler then has no combinations to try. `whole_pod` has the pieces of all the pod's requests. */
void claim_pin(json_t *spec, size_t position, const planned_pieces *pieces, const planned_pieces *whole_pod);

/* Keeps every request of the spec off those models, which are an array of names. */
void claim_exclude_models(json_t *spec, const json_t *models);

/* Whether a claim's selectors cannot tell two offers of one card apart. The scheduler takes the first that is
 * free. */
bool offers_look_alike(const struct offer *a, const struct offer *b);
