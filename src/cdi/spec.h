/* Building CDI specs, at version 0.5.0. */
#pragma once

#include "core/card/card.h"
#include "core/card/driver_files.h"

/* A spec with no devices yet. Whoever gets any of its devices gets the driver's files and control nodes.
 * `hook` is the host's path of nvidia-cdi-hook, or NULL for a spec that runs no hook. */
json_t *cdi_spec_new(const char *kind, const struct driver_files *files, const char *hook);
/* Adds a device, and gives its edits, which belong to the spec. It must get at least one. */
json_t *cdi_spec_add_device(json_t *spec, const char *name);

/* Each of these leaves out a node that the edits already have. */
void cdi_edit_card(json_t *edits, const struct driver_files *files, const struct card *card);
/* The card's /dev/dri nodes. A slice gets none. */
void cdi_edit_graphics(json_t *edits, const struct driver_files *files, const struct card *card);
/* The parent's node, and the capabilities of the slice and of one compute instance. */
void cdi_edit_slice(json_t *edits, const struct driver_files *files, const struct card *card,
                    const struct slice *slice, const struct compute_instance *instance);
/* The capability to query whole cards in MIG mode, and with `configure` to make and destroy slices. */
void cdi_edit_mig_access(json_t *edits, const struct driver_files *files, bool configure);

/* Has the runtime run `command` on the host, in no namespace of the container, before the container starts.
 */
void cdi_edit_runtime_hook(json_t *edits, const strings *command);

void cdi_edit_env(json_t *edits, const char *name, const char *format, ...) PRINTF(3, 4);
void cdi_edit_mount(json_t *edits, const char *host_path, const char *container_path, enum mount_mode mode);
