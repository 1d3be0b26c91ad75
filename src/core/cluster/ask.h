/* An ask: all that one pod wants of a node, in the form in which it can be tried against cards. */
#pragma once

#include "core/cluster/snapshot.h"
#include "core/request/pod_request.h"

struct want {
    const struct request *request;
    bool alone; /* its container asks for nothing else */
};

struct ask {
    VEC(struct want) wants; /* those that are hardest to place first */
    const struct request_annotations *annotations;
    json_t *models; /* whether each model seen so far is among those wished for */
};

/* It points into the record. A container that borrows another's pieces adds nothing. */
struct ask ask_of(const struct pod_request *pod_request);
void ask_clear(struct ask *ask);

/* The text of one of the pod's annotations, such as "product"; or NULL. */
const char *ask_annotation(const struct ask *ask, const char *name);
/* The first annotation that rules out the card; or NULL. */
const char *ask_rules_out(const struct ask *ask, const struct cluster_card *card);

/* Whether the request's selectors pass the offer, its size aside; and with its size. Both mirror
 * core/dra/claim.c. */
bool want_suits(const struct ask *ask, const struct want *want, const struct listed *offer);
bool want_selects(const struct ask *ask, const struct want *want, const struct listed *offer);

/* "5Gi", "30% of a card's compute", "8 pieces of 40Gi", "a whole card", "2 of nvidia.com/mig-1g.10gb". */
char *format_size(const struct size *size);
char *format_request(const struct request *request);
char *format_ask(const struct ask *ask);
