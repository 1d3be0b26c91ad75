/* The two Node annotations through which `gpucarve uninstall` has a node daemon give its cards back. */
#pragma once

#include "base/fields.h"

/* While it is there, the node offers nothing, and puts each idle card back as gpucarve found it. Each run of
 * the command gives it a new value. */
#define UNINSTALL_ANNOTATION "gpucarve.io/uninstall"
/* The node daemon's answer: a `struct uninstall_state` as JSON. */
#define UNINSTALL_STATE_ANNOTATION "gpucarve.io/uninstall-state"

struct uninstall_state {
    char *request;  /* the value that this answers, which shows that the daemon still runs */
    bool done;      /* the daemon has done all that it can */
    strings failed; /* what gpucarve has changed and could not undo, and why */
    strings kept;   /* what others have made, and gpucarve leaves alone */
};

extern const struct field uninstall_state_fields[];
void uninstall_state_clear(struct uninstall_state *state);
