/* The options that say how a site has set up Volcano, for the commands that read its limits. */
#pragma once

#include "core/admission/peers.h"

struct peer_options {
    const char *memory_factor;
    strings names;
};

/* Rows for a command's table of options. */
/* clang-format off */
#define PEER_OPTIONS(options)                                                                                \
    {"volcano-memory-factor", "MIB", "The size of a unit of volcano.sh/vgpu-memory, if not 1",               \
     .text = &(options).memory_factor},                                                                      \
    {"volcano-names", "USUAL=NAME,...", "Renamed limits, as in vgpu-memory=example.com/memory",              \
     .list = &(options).names}
/* clang-format on */

/* Fills in the members for Volcano. They point into the options. */
int peer_options_read(const struct peer_options *options, struct peer_settings *out, struct error *err);
