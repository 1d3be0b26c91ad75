/* What the readers of the policy's formats have in common.
 *
 * Each format has a function that decides. It fills in the config and the reason of every card that is not
 * already excluded. Its `overrides` hold a MIG setting for each card, which takes the place of the file's
 * own unless it is MIG_SETTING_NONE. */
#pragma once

#include "core/policy/decisions.h"
#include "core/policy/mig_layout.h"

/* Reads the name of a resource, and puts "nvidia.com/" in front if it lacks that. There must be room left for
 * `suffix`. */
int read_resource_name(struct config_file *file, const struct yaml *node, const char *suffix, char **out,
                       struct error *err);
/* Refuses a pattern of models or profiles that is longer than any real one. */
int check_pattern_length(const struct config_file *file, const struct yaml *node, size_t length,
                         struct error *err);
/* Reads the `replicas` of a map that has been checked. 1 means no sharing. */
int read_replicas(struct config_file *file, const struct yaml *map, enum sharing sharing, unsigned *out,
                  struct error *err);
/* Fails if the card's MPS server takes fewer clients than there are replicas. */
int check_mps_clients(const struct share_config *shares, const struct card *card, const char *where,
                      struct error *err);
