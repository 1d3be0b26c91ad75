/* Writes the CDI spec file of each grant, and keeps it up to date. */
#pragma once

#include "node/state/node_state.h"

int cdi_specs_new(struct node_state *node, struct cdi_specs **out, struct error *err);
/* Takes NULL. */
void cdi_specs_free(struct cdi_specs *specs);

/* Fails if that version of the driver lacks something that a container needs. */
int cdi_specs_find_driver_files(struct cdi_specs *specs, const char *version, struct error *err);
/* The bits of `enum gpudirect` that the policy adds to those of the command line. */
void cdi_specs_set_gpudirect(struct cdi_specs *specs, unsigned from_policy);

/* Every piece of the grant must be ready. It writes only if the file would change. */
int cdi_specs_write(struct cdi_specs *specs, const struct grant *grant, struct error *err);
int cdi_specs_remove(struct cdi_specs *specs, const char *uid, struct error *err);
/* Rewrites the specs that are missing, or that a new driver, a new minor or a recreated slice has outdated.
 */
void cdi_specs_refresh(struct cdi_specs *specs);
/* The text of a claim's spec, or NULL. */
char *cdi_specs_read(const struct cdi_specs *specs, const char *uid);
/* The UIDs that have a spec. */
strings cdi_specs_list(const struct cdi_specs *specs);
