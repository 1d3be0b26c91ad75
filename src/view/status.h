/* What `gpucarve status` shows, as a picture or as JSON. docs/status.md describes both. */
#pragma once

#include "core/cluster/ask.h"

struct status_scope {
    const char *node;      /* only this one; or NULL */
    const char *namespace; /* only the cards that its pods hold, and its waiting pods; or NULL */
};

struct status_style {
    const char *home; /* the namespace that goes without saying */
    size_t width;     /* in columns; 0 if there is no limit */
    bool colour, ascii;
};

char *status_draw(const struct snapshot *snapshot, const struct status_scope *scope,
                  const struct status_style *style);
json_t *status_to_json(const struct snapshot *snapshot, const struct status_scope *scope);

/* One element of "pieces", which `gpucarve why` gives too. */
json_t *holding_to_json(const struct cluster_card *card, const struct holding *holding);

bool scope_has_card(const struct status_scope *scope, const struct cluster_node *host,
                    const struct cluster_card *card);
/* What a waiting pod in the scope asks for, in words; NULL for any other. */
char *scope_waiting_ask(const struct status_scope *scope, const json_t *waiting_pod);
