/* Writes offers as DRA devices. They have the attributes of NVIDIA's driver, and those that docs/devices.md
 * adds. */
#pragma once

#include "core/fit/node.h"

/* The devices through which a pod with adminAccess watches, or reconfigures, all of a node's cards. The
 * `type` attribute of each is its name. */
#define DEVICE_MONITOR "monitor"
#define DEVICE_MANAGEMENT "management"

/* The attribute that only an exact share has. Its value is the device's name. */
#define ATTRIBUTE_ORDER "order"

/* An MPS share has this, with the value "container", where its limit binds the whole container. */
#define ATTRIBUTE_MEMORY_LIMIT "memoryLimit"

/* The names of the attributes that hold an offer's range in one measure. */
struct fit_attributes {
    const char *above, *up_to, *hardware_above;
};

extern const struct fit_attributes fit_attributes[MEASURE_COUNT];

/* One card, as it is published. */
struct listing {
    const struct card *card;
    const struct card_config *config;
    const struct offers *offers;
};

/* A node, as it is published. */
struct catalog {
    const char *driver_version;
    unsigned cuda_version;
    VEC(struct listing) listings; /* by index */
    bool rebuilding; /* grants are being made for pods that run already, so no offer is refused */
    bool lacks_hook; /* see core/offer/memory_limit.h */
    bool room;       /* devices publish the attributes of core/fit/room.h */
    /* If set, an object whose keys are the offers that count as held for those attributes. */
    const json_t *room_holds;
};

/* A hash that changes whenever a device would, but not when a free exact share comes or goes. It is much
 * faster than making the devices. */
json_t *catalog_fingerprint(const struct catalog *catalog);

/* The catalog's cards, with the offers that are held. The caller clears it. */
struct fit_node catalog_fit_node(const struct catalog *catalog);

/* `node` comes from catalog_fit_node. */
json_t *device_of_offer(const struct catalog *catalog, const struct listing *listing,
                        const struct offer *offer, const struct fit_node *node);
json_t *device_of_role(const char *name);
/* NULL for a card that needs none. */
json_t *counter_set_of(const struct listing *listing);
