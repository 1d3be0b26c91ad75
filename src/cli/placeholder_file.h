/* Reads the admin's file of the kinds of node that an autoscaler can add. docs/autoscalers.md has the
 * format. */
#pragma once

#include "core/reconcile/placeholders.h"

/* The caller clears the kinds, also on failure. */
int placeholder_file_read(const char *path, struct placeholder_options *out, struct error *err);
