/* Offers as DRA devices. Beside the attributes of NVIDIA's driver they have those in docs/devices.md. */
#pragma once

#include "core/offer/offer.h"

/* The devices through which a pod with adminAccess watches, or reconfigures, all of a node's cards. Each has
 * its name for its type. */
#define DEVICE_MONITOR "monitor"
#define DEVICE_MANAGEMENT "management"

/* The names of an offer's range in one measure. */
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
    bool room;       /* say how much is free, so that hopeless requests are refused quickly */
};

/* It changes whenever a device would, and takes a fraction of the time that making them does. */
json_t *catalog_fingerprint(const struct catalog *catalog);

json_t *device_of_offer(const struct catalog *catalog, const struct listing *listing,
                        const struct offer *offer);
json_t *device_of_role(const char *name);
/* NULL for a card that needs none. */
json_t *counter_set_of(const struct listing *listing);
