/* Produces the output of `gpucarve status`, as text or as JSON. docs/status.md describes both. */
#pragma once

#include "core/cluster/snapshot.h"

struct status_scope {
    const char *node;      /* only this one; or NULL */
    const char *namespace; /* only the cards that its pods hold, and its waiting pods; or NULL */
};

struct status_style {
    const char *home; /* pods in this namespace are shown without it */
    size_t width;     /* in columns; 0 if there is no limit */
    bool colour, ascii;
};

char *status_draw(const struct snapshot *snapshot, const struct status_scope *scope,
                  const struct status_style *style);
json_t *status_to_json(const struct snapshot *snapshot, const struct status_scope *scope);

/* One element of "pieces", which `gpucarve why` gives too. */
json_t *piece_to_json(const struct offer *offer, const struct fit_holder *holder);

bool scope_has_card(const struct status_scope *scope, const struct cluster_node *node,
                    const struct fit_card *card);
/* What a waiting pod in the scope asks for, in words; NULL for any other. */
char *scope_waiting_requests(const struct status_scope *scope, const json_t *waiting_pod);
