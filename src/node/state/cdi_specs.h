/* The CDI spec of each grant. */
#pragma once

#include "node/daemon.h"

/* The CDI device that a container also gets if it names the whole claim, and not one request of it. */
#define SPEC_WHOLE_CLAIM "all"

int specs_new(struct node *node, struct specs **out, struct error *err);
/* Takes NULL. */
void specs_free(struct specs *specs);

/* Fails if that version of the driver lacks something that a container needs. */
int specs_find_files(struct specs *specs, const char *version, struct error *err);
/* The bits of `enum gpudirect` that the policy adds to those of the command line. */
void specs_set_gpudirect(struct specs *specs, unsigned from_policy);

/* Every piece of the grant must be ready. It writes only if the file would change. */
int specs_write(struct specs *specs, const struct grant *grant, struct error *err);
int specs_remove(struct specs *specs, const char *uid, struct error *err);
/* Rewrites those that a new driver, a new minor or a slice made anew has outdated. */
void specs_refresh(struct specs *specs);
/* For a grant that is being rebuilt: a slice counts as made by others, unless the spec says otherwise. */
void specs_recall_foreign(const struct specs *specs, struct grant *grant);
/* The UIDs that have a spec. */
strings specs_list(const struct specs *specs);

/* The qualified CDI name for one of the grant's offers, or for SPEC_WHOLE_CLAIM. */
char *spec_device_id(const struct grant *grant, const char *offer);
bool spec_has_whole_claim(const struct grant *grant);
