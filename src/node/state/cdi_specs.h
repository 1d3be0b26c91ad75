/* The CDI spec of each grant. */
#pragma once

#include "node/daemon.h"

/* The CDI device that a container also gets if it names the whole claim, and not one request of it. */
#define CDI_WHOLE_CLAIM "all"

int cdi_specs_new(struct node *node, struct cdi_specs **out, struct error *err);
/* Takes NULL. */
void cdi_specs_free(struct cdi_specs *specs);

/* Fails if that version of the driver lacks something that a container needs. */
int cdi_specs_find_driver_files(struct cdi_specs *specs, const char *version, struct error *err);
/* The bits of `enum gpudirect` that the policy adds to those of the command line. */
void cdi_specs_set_gpudirect(struct cdi_specs *specs, unsigned from_policy);

/* Every piece of the grant must be ready. It writes only if the file would change. */
int cdi_specs_write(struct cdi_specs *specs, const struct grant *grant, struct error *err);
int cdi_specs_remove(struct cdi_specs *specs, const char *uid, struct error *err);
/* Rewrites those that a new driver, a new minor or a slice made anew has outdated. */
void cdi_specs_refresh(struct cdi_specs *specs);
/* For a grant that is being rebuilt: a slice counts as made by others, unless the spec says otherwise. */
void cdi_specs_read_ownership(const struct cdi_specs *specs, struct grant *grant);
/* The UIDs that have a spec. */
strings cdi_specs_list(const struct cdi_specs *specs);

/* The qualified CDI name for one of the grant's offers, or for CDI_WHOLE_CLAIM. */
char *cdi_device_id(const struct grant *grant, const char *offer);
bool cdi_has_whole_claim_device(const struct grant *grant);
