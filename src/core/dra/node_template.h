/* Describes a node that does not exist yet, in the forms that autoscalers read. */
#pragma once

#include "core/dra/resource_slices.h"
#include "core/policy/policy.h"

/* Whether it is a DNS subdomain, as the names of most objects must be. */
bool is_object_name(const char *name);

/* One element of the "cards" that `gpucarve plan -o json` prints. It refuses what no driver would report. */
int template_read_card(const json_t *json, struct card *out, struct error *err);
/* Whether a policy could have made it for that card. */
bool template_config_is_valid(const struct card_config *config, const struct card *card);
/* All of that output, as a new node of the same kind would be: healthy, and with only those slices that its
 * card configs keep. The caller clears both results, also on failure. */
int template_read_plan(const json_t *json, struct inventory *inventory, card_configs *adapted,
                       struct error *err);

/* Makes `card` as it will be once `config` is in force, with made-up UUIDs and addresses. They cannot be left
 * out: a device has a limit on attributes, so a missing one would change which others are published. */
void template_furnish(struct card *card, const struct card_config *config);

/* A List. The made-up UUIDs stay, since claims may compare them; PCI and NUMA attributes are left out. */
json_t *template_resource_slices(const char *node, const struct catalog *catalog, enum pool_layout layout);
/* `resources` has a count for each name. With no `instance_types` it applies to the NodePool `name`. */
json_t *template_node_overlay(const char *name, const strings *instance_types, json_t *resources);
/* The tags of an AWS Auto Scaling group, as an object. */
json_t *template_autoscaler_tags(json_t *resources, json_t *labels);
