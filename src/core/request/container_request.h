/* Reads a container's GPU limits, in any of their spellings, into the typed requests that claims are made
 * from. */
#pragma once

#include "core/request/annotations.h"

/* All that one container asks for. */
struct container_request {
    requests wanted; /* the hardest first; empty if it asks for nothing. In a group: the group's one piece */
    struct size own; /* in a group: this member's limit within that piece */
};

/* Reads a container's limits, of which none is RESOURCE_FOREIGN, together with its pod's annotations. With
 * no limits at all, the container asks for one piece. Sentences about what is allowed but doubtful go to
 * `warnings`. The caller clears `out`, also on failure. */
int container_request_read(json_t *limits, const struct request_annotations *annotations,
                           struct container_request *out, strings *warnings, struct error *err);
void container_request_clear(struct container_request *asked);

/* Whether what is granted for `lender` would serve `borrower` too. A whole card covers any size. */
bool container_request_covers(const struct container_request *lender,
                              const struct container_request *borrower);
