/* Fetches the page /usage of the node daemons, through the API server's proxy to pods. */
#pragma once

#include "cli/cluster_client.h"

/* Gives the `answers` of view/top.h, for one node or with NULL for all. It fails if no daemon answers. */
int usage_pages_fetch(const struct cluster_client *client, const char *node, json_t **out, struct error *err);
