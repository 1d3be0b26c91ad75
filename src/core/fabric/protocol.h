/* The protocol between the controller and a node daemon for cards of the fabric. It uses two annotations of
 * the Node. Each is a JSON object with a member for each card, by UUID. */
#pragma once

#include "core/offer/offer.h"

/* The controller's. It names every card that the node can reach, so the node knows one before it arrives. */
#define FABRIC_ORDERS "gpucarve.io/fabric"
/* The node daemon's. */
#define FABRIC_REPORTS "gpucarve.io/fabric-state"

/* Each card is a pool of its own. No node's name has a slash. */
#define FABRIC_POOL_PREFIX "fabric.gpucarve.io/"

enum order_kind {
    ORDER_NOTHING, /* leave the card alone if it shows up */
    ORDER_SERVE,   /* apply `config` to it, and prepare claims */
    ORDER_RELEASE, /* empty it, and then keep NVML closed for `hold_ms` */
};

struct fabric_order {
    enum order_kind want;
    char *turn; /* differs from that of every earlier order. A report repeats it */
    struct card_config config;
    char *offers; /* fabric_digest of the offers that are published */
    uint64_t memory_mib;
    uint64_t hold_ms;
};

enum presence {
    PRESENCE_ABSENT,
    PRESENCE_FOUND,
    PRESENCE_READY,
    PRESENCE_UNUSABLE,
    PRESENCE_RELEASED,
};

struct fabric_report {
    char *turn;
    enum presence presence;
    bool busy; /* it has a grant, or may have one that is being rebuilt */
    char *why; /* why it is not ready */
};

extern const struct field fabric_order_fields[], fabric_report_fields[];
void fabric_order_clear(struct fabric_order *order);
void fabric_report_clear(struct fabric_report *report);
/* The value of either annotation, or NULL if `text` is NULL or no JSON object. */
json_t *fabric_parse(const char *text);

/* The number in the name of a card of the fabric. It follows from the UUID and is above that of any node's
 * own card, so an offer has one name everywhere. */
unsigned fabric_number(const char *uuid);
bool card_is_fabric(const struct card *card);
/* The pool in which an offer of that name is published: the node's, or that of a card of the fabric. */
char *pool_of_offer(const char *node, const char *offer);

/* A hash of the offers' names. */
char *fabric_digest(const struct offers *offers);
