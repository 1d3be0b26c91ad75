/* Chooses a pod's pieces on one node, and rates that choice so that nodes can be compared. */
#pragma once

#include "core/fit/search.h"
#include "core/planner/cluster_model.h"

struct card_choice;

/* A pod that is to be placed. */
struct planned_pod {
    const json_t *object; /* trimmed, as an unbound pod */
    struct pod_request pod_request;
    struct fit_pod gpus;
    struct host_amounts host;
    enum placement_mode mode;
    strings refused;                    /* nodes that failed it, for a reason that the planner does not see */
    const struct model_node *only_node; /* or NULL */
    /* If it is set, a node is used only if it accepts the choice there. */
    bool (*accepts)(const struct planned_pod *pod, const struct model_node *node,
                    const struct card_choice *choice);
    const void *accepts_context;
    bool own_claims; /* else it shares a template, and the scheduler picks its pieces on the chosen node */
    bool one_model;  /* the cards of each request must be of one model */
};

struct chosen_piece {
    size_t card, request; /* positions in the node and in the fit_pod */
    struct offer offer;   /* a shallow copy. An exact share has no name yet */
};

typedef VEC(struct chosen_piece) chosen_pieces;

struct card_choice {
    chosen_pieces pieces;
    unsigned same;       /* the SAME_ bits that its requests for several pieces meet. More is better */
    unsigned neighbours; /* how many time-sliced shares of its cards or slices are held already */
    double cost;         /* under PLACEMENT_PACK, the usable room that it takes */
};

void card_choice_clear(struct card_choice *choice);
/* Returns false if the node's cards cannot serve the pod. The model must have been measured. It holds pieces
 * on the node to measure them, and releases them again. */
bool card_choice_make(struct cluster_model *model, struct model_node *node, const struct planned_pod *pod,
                      struct card_choice *out);

/* Whether the pod has a request for several pieces. */
bool wants_several_pieces(const struct fit_pod *gpus);
