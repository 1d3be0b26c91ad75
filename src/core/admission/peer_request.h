/* What a pod asks for in the spellings of HAMi, KAI and Volcano, put into gpucarve's own. The pod's request
 * holds the result, so nothing after admission needs to know those spellings. */
#pragma once

#include "core/admission/kai_request.h"
#include "core/admission/peers.h"
#include "core/request/container_request.h"

struct peer_request {
    const struct peer_settings *settings;
    const char *kai_key; /* the annotation with which it asks, if gpucarve is to serve that */
    struct kai_request kai;
    bool reads_volcano, reads_hami;
    bool has_volcano_limits; /* of those that peer_request_take has seen */
};

/* Decides whose spellings gpucarve serves in this pod, and replaces a scheduler that is gone. The caller
 * fills in `kai`. */
void peer_request_open(json_t *pod, const strings *leave, const struct peer_settings *settings,
                       struct peer_request *out, strings *warnings);
void peer_request_clear(struct peer_request *request);

/* Takes Volcano's limits out of the container, into `*written`. `*limits` gets what it asks for, by those or
 * by KAI's annotations. Both are new objects, or both are NULL. */
int peer_request_take(struct peer_request *request, json_t *container, json_t **limits, json_t **written,
                      strings *warnings, struct error *err);

/* What one MPS share for each container would make of the pod's requests. */
enum share_fit {
    SHARES_SUIT,       /* each is one part of a card */
    SHARES_NOT_NEEDED, /* each is whole cards, or names its kind of piece */
    SHARES_UNFIT,
};

/* For a pod that gpucarve serves: reads its annotations anew, with those of the other tools, and marks its
 * placement. */
int peer_request_annotate(const struct peer_request *request, json_t *pod, enum share_fit shares,
                          struct request_annotations *out, strings *warnings, struct error *err);

/* Takes out HAMi's priority, which no node offers, unless the pod may still be HAMi's. */
void peer_drop_priority(json_t *pod, bool rewritten, const strings *leave, strings *warnings);
