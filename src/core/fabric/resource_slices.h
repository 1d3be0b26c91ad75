/* Builds the ResourceSlices for a card of the fabric. */
#pragma once

#include "core/dra/resource_slices.h"
#include "core/fabric/card_list.h"

/* The label of those ResourceSlices. Its value is the card's UUID. */
#define FABRIC_LABEL "gpucarve.io/fabric-card"
/* Their annotation, which holds fabric_pool_digest. */
#define FABRIC_DIGEST_ANNOTATION "gpucarve.io/digest"
#define HOSTNAME_LABEL "kubernetes.io/hostname"

/* The card has no index of its own. Claims try indexes in order up to 7, so these put most of a node's own
 * cards first, and make a burst of pods fill one card before they draw another from the fabric. */
enum fabric_index {
    FABRIC_INDEX_IN_USE = 5,
    FABRIC_INDEX_NEXT,
    FABRIC_INDEX_SPARE,
};

struct fabric_listing {
    const struct fabric_list *list;
    const struct fabric_card *card;
    const struct card_config *config;
    const strings *hostnames; /* of the nodes for which it is published */
    const char *closed;       /* or NULL */
    enum fabric_index index;
    enum pool_layout layout;
};

/* A hash that changes whenever the ResourceSlices would. It is much cheaper than building them. */
json_t *fabric_pool_digest(const struct fabric_listing *listing);
/* An array, at generation 0. It is empty for a card with no offers. */
json_t *fabric_pool(const struct fabric_listing *listing);

/* As pool_probe, and with binding conditions. */
json_t *fabric_pool_probe(enum pool_layout layout);
