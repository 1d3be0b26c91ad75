/* Decides the next step for one card of the fabric.
 *
 *   free -> a claim is allocated -> the node is ordered to serve the card -> it answers -> attach
 *        -> the node finds the card -> the claims may bind -> no claim for the grace period
 *        -> the node is ordered to release the card -> it answers -> detach -> free
 *
 * Every step follows from the fabric's list, the Nodes and the claims, and is written to the API server
 * before the next is taken. So a new leader continues where the last one stopped, and loses only its
 * timers. */
#pragma once

#include "core/fabric/card_list.h"
#include "core/fabric/claim.h"
#include "core/fabric/protocol.h"

struct fabric_times {
    int64_t deadline_ms; /* for a call; and as long again for the node to find the card */
    int64_t grace_ms;    /* from the last claim to the release */
    int64_t retry_ms;    /* how long a card stays away from a node on which it failed */
};

enum fabric_call {
    CALL_NONE,
    CALL_ATTACH,
    CALL_DETACH,
};

/* What the leader remembers of a card between runs. A time of 0 means none. */
struct fabric_card_state {
    char *holder;
    int64_t idle_since, waiting_since;
    char *release_turn; /* of the release that this leader ordered */
    int64_t release_ordered_at;
    int64_t detaching_since; /* the first detach call for the current release order */

    enum fabric_call calling;
    bool needs_list; /* no list has been taken since the last call */
    bool detach_failed;
    int64_t next_call_at;

    json_t *avoided;    /* until when, by node */
    char *avoid_reason; /* why it last failed */
};

struct fabric_round {
    json_t *nodes; /* by name, each as fabric_node_trim gives it */
    fabric_claims *claims;
    const struct fabric_times *times;
    int64_t now_ms;
};

struct fabric_step {
    const char *holder; /* the one node that has an order for the card; NULL if it is free */
    struct fabric_order order;
    enum fabric_call call; /* to make now */
    const char *call_node;
    strings hostnames;  /* of the nodes for which it is published */
    const char *closed; /* why its offers are closed, or NULL */
};

/* The part of a Node that the functions here read. */
json_t *fabric_node_trim(json_t *node);

/* Also gives the round's claims their verdict on this card. The step points into its arguments. */
struct fabric_step fabric_decide(const struct fabric_card *card, struct fabric_card_state *state,
                                 const struct fabric_round *round);
void fabric_step_clear(struct fabric_step *step);

/* Keeps the card away from `node` until then, and from all nodes once it has failed on two. */
void fabric_avoid_node(struct fabric_card_state *state, const char *node, const char *why, int64_t until_ms);
void fabric_card_state_clear(struct fabric_card_state *state);

/* The orders that a node should have, given a step for each card of the list. */
json_t *fabric_orders_for(const json_t *node, const struct fabric_list *list,
                          const struct fabric_step *steps);
